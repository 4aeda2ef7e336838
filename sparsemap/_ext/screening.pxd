# Checks on scores as they are loaded.

from sparsemap._ext.arrays cimport Numbers
from sparsemap._ext.program cimport Softening
from sparsemap._ext.projector cimport Scope
from sparsemap._ext.workspace cimport Arena


# Returns the index of a NaN, +inf or score too large to add up, or else -1. Sets `fills` if one is far below zero.
cdef int screen(double* scores, Py_ssize_t n, bint* fills) noexcept nogil

# Read and screen the scope's extra scores, and return the position of a bad one, or -1.
# Positions from `size` on are those of `source`.
cdef int load_extra(
    Scope* scope, Numbers source, int size, Softening softening, double coldness, Arena* arena, bint* fills
) except -2 nogil
