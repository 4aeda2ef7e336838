# Shows a program to a solver that is written in Python, and takes its answer back.

from sparsemap._ext.face cimport Face
from sparsemap._ext.program cimport Program


cdef struct Answer:
    double unit  # set by the caller: what the scores have been divided by
    double* start  # a point near the solution, whose multipliers are in the program; or NULL
    bint complete  # the marginals and the face are the solution's already


# `solver` takes an Export, and returns a Status. The program must not have been solved yet.
cdef int consult(void* solver, Program* program, Face* face, Answer* answer) except -1 nogil
