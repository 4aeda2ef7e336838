# Large scores make the dual nearly piecewise linear, where Newton steps stop at every corner.
# The cure is to solve at a higher temperature and cool in stages, each started from the last.

from sparsemap._ext.program cimport Program


cdef struct Annealing:
    double temperature  # a power of two, so that rescaling is exact
    double warmer  # the one before it, or 0 until cooling begins
    double* scores  # at temperature 1, without multipliers


# Multiply everything that is measured in units of score.
cdef void rescale(Program* program, double ratio) noexcept nogil

# Returns 0, and changes nothing, once cooling has begun or the scores are no longer large.
cdef int heat(Annealing* annealing, Program* program) except -1 nogil
cdef void cool(Annealing* annealing, Program* program, bint completely) noexcept nogil
