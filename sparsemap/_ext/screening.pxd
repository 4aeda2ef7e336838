# Checks on scores as they are loaded.

from sparsemap._ext.arrays cimport Numbers
from sparsemap._ext.projector cimport Scope
from sparsemap._ext.workspace cimport Arena


# Which scores are beyond MODERATE in size, -inf aside.
cdef struct Extremes:
    bint low, high


# Returns the index of a NaN, +inf or score too large to add up, or else -1.
cdef int screen(const double* scores, Py_ssize_t n, Extremes* extremes) noexcept nogil

# Read and screen the scope's extra scores, and return the position of a bad one, or -1.
# Positions from `size` on are those of `source`.
cdef int load_extra(
    Scope* scope, Numbers source, int size, double coldness, Arena* arena, Extremes* extremes
) except -2 nogil
