from sparsemap._ext.arrays cimport View
from sparsemap._ext.fills cimport Fills
from sparsemap._ext.jobs cimport Job, Worker
from sparsemap._ext.problem cimport Problem
from sparsemap._ext.projector cimport Scope


# A job that needs only the MAP oracle of a lone factor with 0/1 vertices, or with ranks.
cdef class OracleJob(Job):
    cdef Problem problem
    cdef View scores, extra
    cdef View labels, choices  # the second has a row for each structure
    cdef readonly bint failed  # some item has bad scores or no structure
    cdef readonly list out_of_range  # the items whose scores must be reduced first
    # They come back one by one, each in arrays of its own. `first` is then its number in the problem.
    cdef bint reduced
    cdef Py_ssize_t first

    # `scores` are screened, with their fills softened. Returns 0 if there is no structure.
    cdef int decode(self, Worker worker, Py_ssize_t item, Scope* scope, double* scores, Fills* fills) except -1 nogil

    cdef int set_aside(self, Py_ssize_t item) except -1 with gil

    # For each chosen score, write labels[its position] to its place in that row of `choices`, and leave the others.
    # Without labels, each score has a place, and its label is 1. Notes whether the vertex uses a fill.
    cdef void write_choices(self, const Scope* scope, const int* vertex, Py_ssize_t row, Fills* fills) noexcept nogil
