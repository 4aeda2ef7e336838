# Checks on scores as they are loaded.

from sparsemap._ext.arrays cimport Numbers
from sparsemap._ext.projector cimport Scope
from sparsemap._ext.workspace cimport Arena


# Returns the index of a NaN, +inf or score too large to add up, or else -1. Sets `fills` if one is far below zero.
cdef int screen(double* scores, Py_ssize_t n, bint* fills) noexcept nogil

# Read and screen the scope's extra scores, and return the position of a bad one, or -1.
# Positions from `size` on are those of `source`.
cdef int load_extra(Scope* scope, Numbers source, int size, double coldness, Arena* arena, bint* fills) except -2 nogil

# For a lone factor with 0/1 vertices. If the lowest score is a fill such as -1e15, raise it to a level that
# still outweighs all the other scores. No answer changes, and a fill that cannot be avoided costs no accuracy.
cdef void soften_fills(Scope* scope, double* scores, Py_ssize_t n) noexcept nogil
