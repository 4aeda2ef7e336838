# The dual Newton method over a program's blocks and rows.

from sparsemap._ext.face cimport Face
from sparsemap._ext.program cimport Program


cdef struct Outcome:
    long long iterations
    double residual  # the worst violation of a row's optimality condition
    double gap
    double overshoot  # what the objective gains from the residual, to first order


cdef struct Limits:
    double tolerance  # on the residual
    long long iterations
    bint may_give_up  # stop once the active set, on this lone factor, would have been faster


# Leaves the solution in program.marginals, and returns a Status. `face` is used as scratch.
cdef int optimise(Program* program, Face* face, Limits limits, Outcome* outcome) except -1 nogil

# Ask each lazy scope for rows that the marginals violate by more than `slack`. Returns whether there are any.
cdef int add_violated(Program* program, double slack) except -1 nogil
