# Each of these says whether the gold in the program's input passes. The first two also subtract its extra parts
# from the scope's extra marginals. Where gold's parts leave those open, they are the ones that score best.

from sparsemap._ext.program cimport Program
from sparsemap._ext.projector cimport Scope


# For 0/1 vertices. `n_chosen` of the scope's parts must have the code CHOSEN, if it is positive.
cdef int accepts_gold(Program* program, Scope* scope, int n_chosen) except -1 nogil

# For real-valued ones, where any mixture of structures passes.
cdef int hull_holds_gold(Program* program, const Scope* scope) except -1 nogil

cdef bint rows_accept_gold(const Program* program, int first_row) noexcept nogil
cdef bint gold_is_binary(const Program* program) noexcept nogil
