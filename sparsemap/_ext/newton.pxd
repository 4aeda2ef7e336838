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
    bint with_face  # leave the finished face of a solved program, so that one search for lazy rows serves both


# Leaves the solution in program.marginals, and returns a Status. `face` is used as scratch.
cdef int optimise(Program* program, Face* face, Limits limits, Outcome* outcome) except -1 nogil

# The distance within which a bound is taken to be met.
cdef double tie_for(const Program* program, double residual) noexcept nogil
