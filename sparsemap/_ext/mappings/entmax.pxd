# Entmax of each row. A subclass can change the scores by overriding `visible`, where NULL skips the row, and can
# build on the result by overriding `finish`.

from sparsemap._ext.mappings.emission cimport Output, Scratch
from sparsemap._ext.mappings.rowwise cimport RowJob, Strided
from sparsemap._ext.base.memory cimport Workspace


cdef class EntmaxJob(RowJob):
    cdef Strided alphas  # one for each row; if there are none, `alpha` counts
    cdef double alpha
    cdef bint wants_conjugate

    # The scratch memory is free for it to use.
    cdef void finish(self, Py_ssize_t row, const void* scores, Output* output, const Scratch* scratch) noexcept nogil
    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil
