# The steps that newton.pyx takes.

from sparsemap._ext.face cimport Face
from sparsemap._ext.program cimport Program


cdef struct State:
    Program* program
    Face* face
    double* gradient  # for each row; zero where a bound holds the multiplier back
    double* push  # A' step
    double* trial  # scores during the line search
    double* previous  # marginals before it
    int* slots
    int* touched  # the blocks that the working rows reach
    int n_touched
    double radius  # how far to go where the dual has no curvature
    double caution  # damping of every row, relative to the residual; raised when steps overshoot
    double step_size  # of the last step
    double longest  # of all steps
    bint careful  # many steps have been taken at this temperature
    bint blocks_stopped


cdef int project_all(State* state) except -1 nogil

# From the gradient, which it overwrites. If `suspicious`, it also looks for a proof that the factors conflict.
cdef int take_step(State* state, double residual, bint suspicious) except -1 nogil
