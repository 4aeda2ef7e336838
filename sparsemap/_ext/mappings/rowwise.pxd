# Jobs that treat each row of an array alone. Rows lie along the last axis, and are numbered in C order.

from sparsemap._ext.base.arrays cimport View
from sparsemap._ext.base.threads cimport Job
from sparsemap._ext.base.memory cimport Workspace

cdef enum:
    MOST_AXES = 64


# An aligned array with any strides, broadcast to a shape.
cdef class Strided:
    cdef Py_buffer buffer
    cdef char* data  # NULL for None
    cdef Py_ssize_t length, step  # of a row
    cdef int n_axes  # the other axes, innermost first, merged where their strides allow
    cdef Py_ssize_t[MOST_AXES] sizes, strides

    cdef char* start(self, Py_ssize_t row) noexcept nogil
    cdef void copy(self, Py_ssize_t row, void* target) noexcept nogil
    cdef const void* contiguous(self, Py_ssize_t row, void* scratch) noexcept nogil
    # These two read floats or doubles.
    cdef double first(self, Py_ssize_t row) noexcept nogil

    cdef inline double first_or(self, Py_ssize_t row, double default) noexcept nogil:
        return self.first(row) if self.data else default


cdef Strided strided(array, tuple shape)


cdef class RowJob(Job):
    cdef tuple shape
    cdef Strided source, mask
    cdef View out  # contiguous, shaped like the source and in its precision
    cdef bint single
    cdef Py_ssize_t n, n_rows, rows_per_item
    cdef double cost  # operations for each number

    # Room for a padded row in the source's precision, until the item ends.
    cdef void* new_row(self, Workspace* space) except NULL nogil
    # A row of an array in the source's precision, with -inf where the mask is false.
    cdef void stage(self, Strided array, Py_ssize_t row, void* target) noexcept nogil
    # The same of the source, copied only if it has to be.
    cdef const void* visible(self, Py_ssize_t row, void* scratch) noexcept nogil
    cdef void fill_output(self, Py_ssize_t row, double value) noexcept nogil
    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil
