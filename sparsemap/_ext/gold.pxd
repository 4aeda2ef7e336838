# Each of these says whether the gold in the program's input passes. The first two also subtract its extra parts
# from the scope's extra marginals.

from sparsemap._ext.program cimport Program
from sparsemap._ext.projector cimport Scope


# For 0/1 vertices. If `expected` is not negative, that many parts must be on.
cdef int accepts_gold(Program* program, Scope* scope, int expected) except -1 nogil

# For real-valued ones, where any mixture of structures passes.
cdef int hull_holds_gold(Program* program, const Scope* scope) except -1 nogil

cdef bint rows_accept_gold(const Program* program, int first_row) noexcept nogil
cdef bint gold_is_binary(const Program* program) noexcept nogil
