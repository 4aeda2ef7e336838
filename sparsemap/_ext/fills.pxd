# A fill, such as -1e15, is a score far below zero that stands for a mask. In a sum it would drown the other scores
# in rounding error, so the engines get a moderate stand-in instead. That changes no answer in two common cases:
# where the solution uses no fill, and where all fills are equal and the stand-in outweighs the other scores.
# Every other item with extreme scores is OUT_OF_RANGE, and comes back once they have been reduced.

from libc.math cimport INFINITY

from sparsemap._ext.arrays cimport Numbers
from sparsemap._ext.projector cimport Scope
from sparsemap._ext.workspace cimport Arena


# The largest size of an ordinary score, over the temperature. A structure's score then has an error near 1e-8 at most.
cpdef enum:
    MODERATE = 131072


cdef struct Fills:
    char* marks  # for each score, whether it is a fill; NULL if there are none, extra scores included
    double stand_in
    bint outweighs  # a structure with fewer stand-ins is better, whatever its other scores
    bint in_use


cdef inline double without_overflow(double score) noexcept nogil:
    """The lowest float would turn into -inf, and so into a ban, when it is divided by a temperature below 1."""
    return -1e200 if (score < -1e200) & (score > -INFINITY) else score


# Whether all finite scores are as low as fills but differ, as they do after a large negative shift.
cdef bint are_shifted(const double* scores, Py_ssize_t n) noexcept nogil

# Replace the fills among the scores and the scopes' extra scores. Two solutions differ in at most `parts` places,
# and `penalty` bounds the slope that the objective has besides the scores.
cdef int soften_fills(
    Fills* fills, double* scores, Py_ssize_t n, Scope* scopes, int n_scopes, double parts, double penalty, Arena* arena
) except -1 nogil

# The caller's value of a lone factor's fills, or NaN unless they are all equal and their stand-in outweighs.
# `positions` are those of the scores, and the positions of `extra` start at `size`.
cdef double common_fill(
    const Fills* fills, Numbers scores, const int* positions, const Scope* scope, Py_ssize_t n, Numbers extra, int size,
    double coldness,
) noexcept nogil
