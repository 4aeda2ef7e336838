# Solves one item, by the routes that suit it in turn.

from sparsemap._ext.arrays cimport Numbers
from sparsemap._ext.face cimport Face
from sparsemap._ext.newton cimport Outcome
from sparsemap._ext.program cimport Program


cdef struct Request:
    void* problem  # a Problem
    Py_ssize_t item
    Numbers extra
    double tolerance  # this and the next are -1 for the engine's own
    long long limit
    long long listing  # see Projector
    bint has_oracle  # the whole problem has one
    void* solver  # NULL, or a Python function that goes first; see export.pxd


# `program` has its input, and is left open with the solution. Returns a Status.
cdef int solve_item(const Request* request, Program* program, Face* face, Outcome* outcome) except -1 nogil
