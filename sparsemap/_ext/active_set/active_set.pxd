from sparsemap._ext.base.memory cimport Workspace
from sparsemap._ext.linalg.faces cimport Hull
from sparsemap._ext.model.scope cimport Projector, Scope


cdef ActiveSet* new_active_set(
    Scope* scope, Workspace* space, const double* weights, const Scratch* shared
) except NULL nogil

# The active set's state: affinely independent vertices, their scores, and the factor of their Gram matrix.


cdef enum:
    MAX_VERTICES = 12000  # the factor of that many fills 0.6 GB


# Vectors over the parts, which solvers of one shape may share if they are never `finish`ed.
cdef struct Scratch:
    double* marginals  # starts at index -1
    double* marks  # all zero between uses; starts at index -1
    double* shifted
    void* oracle


cdef struct ActiveSet:
    Projector base
    Scratch scratch
    const double* scores
    int capacity  # of the arrays below; the places after the last vertex hold the candidates
    Hull hull  # the active vertices, which are affinely independent; width counts the penalised parts only
    int* extras  # their extra parts
    # Only for real-valued vertices, which are measured from the first one found, in units of hull.scale:
    double* extra_values
    double* origin  # its parts and then its extra parts
    bint has_scale  # a second vertex has set the unit
    double* high  # their scores, each the sum high + low, so that huge terms cancel exactly
    double* low
    double reference  # subtracted from every score
    double* solved  # factor^-1 (scores - reference)
    double* target  # spare
    double* centre  # the marginals with the lowest dual bound; see steadying.pxd
    double* trial
    double centre_bound
    bint has_shortlist
    double full_gain  # of the last vertex from the full oracle


cdef inline int* parts_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.hull.vertices + j * self.hull.width


cdef inline int* extras_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.extras + j * self.base.scope.shape.extra_width

cdef void mix_extra_values(const ActiveSet* self, double sign) noexcept nogil
