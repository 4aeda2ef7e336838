# The active set's state: affinely independent vertices, their scores, and the factor of their Gram matrix.

from libc.math cimport sqrt

from sparsemap._ext.face cimport Hull
from sparsemap._ext.projector cimport Projector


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


cdef int grow(ActiveSet* self, size_t capacity) except -1 nogil
cdef void score_vertex(ActiveSet* self, int j) noexcept nogil

# Make the best vertex under the shifted scores a candidate, after `earlier` others. Returns 0 if there is none.
cdef int call_oracle(ActiveSet* self, int earlier, bint shortlisted) except -1 nogil

# The score of vertex j at the current marginals.
cdef double reduced_score(const ActiveSet* self, int j) noexcept nogil

# How much the candidate improves on the active vertices, at the current marginals.
cdef double candidate_gain(const ActiveSet* self) noexcept nogil

# If the candidate is the best vertex at the current marginals: an upper bound on the optimum, up to a constant.
cdef double dual_bound(const ActiveSet* self) noexcept nogil

# The candidate's new diagonal entry, or 0 if it is dependent. Its row of the factor is left in `target`.
cdef double distance_from_hull(ActiveSet* self) noexcept nogil
cdef void insert(ActiveSet* self, double distance, double probability) noexcept nogil
cdef void remove(ActiveSet* self, int j, bint with_candidate) noexcept nogil


cdef inline double diagonal_for(double outside, double norm) noexcept nogil:
    """From a vertex's squared distance from the hull and its squared norm; 0 if it counts as dependent."""
    return sqrt(outside) if outside > 1e-10 * norm else 0


cdef inline int size_of(const ActiveSet* self) noexcept nogil:
    return self.base.scope.shape.rows * self.base.scope.shape.cols


cdef inline int* parts_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.hull.vertices + j * self.hull.width


cdef inline int* extras_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.extras + j * self.base.scope.shape.extra_width


cdef inline double relative_score(const ActiveSet* self, int j) noexcept nogil:
    return (self.high[j] - self.reference) + self.low[j]
