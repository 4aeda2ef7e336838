# Coordinate ascent on rows that join two free variables. Such rows can far outnumber the variables, and a
# few sweeps settle most of them at a bound, which leaves the Newton method a small system.

from sparsemap._ext.program cimport Program


# Writes those rows to `pairs`, and returns how many there are.
cdef int list_pairs(const Program* program, int* pairs) noexcept nogil

# Updates multipliers and scores, but not marginals.
cdef int sweep_pairs(Program* program, const int* pairs, int count, int rounds) except -1 nogil
