# The active set solves SparseMAP over any polytope that has a MAP oracle. active_set.pyx explains the method.

from sparsemap._ext.base.memory cimport Workspace
from sparsemap._ext.linalg.faces cimport Face, Hull
from sparsemap._ext.model.scope cimport Projector, Scope


cdef enum:
    MAX_VERTICES = 12000  # the Cholesky factor of that many fills 0.6 GB


cdef struct ActiveSet


# Everything that depends on how vertices are stored: as lists of parts, or as dense vectors of real numbers.
# Vertex j may be a candidate.
cdef struct VertexForm:
    bint binary
    int (*grow)(ActiveSet* self, size_t filled) except -1 nogil  # to the new capacity, from `filled` places
    void (*keep)(ActiveSet* self, int j) noexcept nogil  # the oracle's last answer becomes vertex j
    void (*shift_down)(ActiveSet* self, int j, size_t count) noexcept nogil  # those after j take its place
    void (*score)(ActiveSet* self, int j) noexcept nogil  # sets high[j] and low[j]
    double (*extra_score)(const ActiveSet* self, int j) noexcept nogil
    double (*magnitude)(const ActiveSet* self) noexcept nogil  # of the terms in the first vertex's score
    double (*penalty_slope)(const ActiveSet* self, int j) noexcept nogil  # <weights * marginals, vertex j>
    double (*squared_norm)(const ActiveSet* self, const double* point) noexcept nogil  # with the weights
    void (*overlaps)(ActiveSet* self) noexcept nogil  # 1 + <candidate, vertex j> in target[j], the candidate included
    void (*mix)(ActiveSet* self) noexcept nogil  # sets the marginals
    void (*mix_extra)(const ActiveSet* self, double sign) noexcept nogil  # adds to the scope's extra marginals
    int (*check)(const ActiveSet* self) except -1 nogil  # raises if a worse candidate shows a fault in the oracle
    # Give the face the parts that some vertex has, and `hull` the vertices over those.
    int (*renumber)(
        const ActiveSet* self, Face* face, Hull* hull, const int* positions, int* slots, bint with_extra
    ) except -1 nogil


cdef struct ActiveSet:
    Projector base
    const VertexForm* form
    const double* scores  # of the last call

    # Vectors over the parts. The first two also have an index -1, which unused places in a vertex point to.
    double* marginals
    double* marks  # all zero between uses
    double* gradient  # scores - weights * marginals, which the oracle is asked about
    void* oracle_scratch

    # The active vertices, which are affinely independent. Candidates take the places after them.
    int capacity
    Hull hull  # its width counts the penalised parts only
    int* extras  # their extra parts
    double* high  # their scores, each the sum high + low, so that huge terms cancel exactly
    double* low
    double reference  # subtracted from every score
    double* solved  # factor^-1 (scores - reference)
    double* target  # spare

    # Dense vertices are measured from the first one found, in units of hull.scale.
    double* extra_values
    double* origin  # its parts and then its extra parts
    bint has_scale  # a second vertex has set the unit

    # See dual_smoothing.pxi.
    double* centre  # the marginals with the lowest dual bound
    double* trial
    double centre_bound

    double gain  # of the candidate
    bint has_shortlist
    double full_gain  # of the last vertex from the full oracle


cdef ActiveSet* new_active_set(Scope* scope, Workspace* space, const double* weights) except NULL nogil

# Call this after changing the weights of an active set with 0/1 vertices, and before its next projection.
cdef int reweigh(ActiveSet* self) except -1 nogil


cdef inline int* parts_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.hull.vertices + j * self.hull.width


cdef inline int* extras_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.extras + j * self.base.scope.shape.extra_width
