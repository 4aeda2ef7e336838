# A fill, such as -1e15, is a score that stands for a mask. One that cannot be avoided would drown the other
# scores in rounding error. So it is replaced by a smaller stand-in that still outweighs them all, which changes
# no answer. A fill may have been added to a score, or added more than once.

from sparsemap._ext.arrays cimport Numbers
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.program cimport Program, Softening
from sparsemap._ext.projector cimport Scope


# Whether such a stand-in is known for this factor, when it is alone.
cdef inline bint has_stand_in(Oracle oracle) noexcept nogil:
    return oracle.has_map and (oracle.ranks or not oracle.valued)


# For such a factor. Changes the loaded scores.
cdef void soften_fills(Scope* scope, double* scores, Py_ssize_t n) noexcept nogil

# For other programs, set a likely softening in the input.
cdef int guess_softening(Program* program, Numbers extra) except -1 nogil

# The highest fill among the program's raw scores and extra scores, or -inf.
cdef double raw_fill(Program* program, Numbers extra) except? -1 nogil

# The total marginal of the parts with fills. If it is zero, the stand-in was heavy enough.
cdef double mass_on_fills(const Program* program, Numbers extra) noexcept nogil
