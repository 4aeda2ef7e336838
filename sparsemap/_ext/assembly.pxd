# Turns one item of a problem into a program.

from sparsemap._ext.arrays cimport Numbers
from sparsemap._ext.problem cimport Problem
from sparsemap._ext.program cimport Program


# The program's space, input and homes must be set. Returns a Status; a bad gold structure blames its factor,
# and a bad score its position.
# With gold, each scope's extra marginals start at minus the gold ones.
cdef int assemble(
    Program* program, Problem problem, Py_ssize_t item, Numbers extra, bint oracles_only
) except -1 nogil
