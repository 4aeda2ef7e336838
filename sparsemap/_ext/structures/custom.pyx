"""An oracle that is a Python function."""

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.string cimport memcpy

from sparsemap._ext.base.arrays cimport View, rows_of
from sparsemap._ext.model.structure cimport Structure
from sparsemap._ext.oracle cimport Shape


cdef class CallbackOracle(Structure):
    """`function` takes the bytes of the scores and of the extra scores, and the item's shape, which is in the settings.

    It returns None if there is no vertex, and otherwise float64 parts and extra parts end to end.
    """

    cdef object function
    cdef int rank
    cdef size_t extra_size

    def __init__(self, function, int rank, size_t extra_size):
        self.function, self.rank, self.extra_size, self.valued, self.serial = function, rank, extra_size, True, True

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.scratch = (<size_t>shape.rows * shape.cols + self.extra_size) * sizeof(double)

    cdef int ask(self, const Shape* shape, const double* scores, const double* extra, void* scratch) except -1 with gil:
        cdef size_t extra_bytes = self.extra_size * sizeof(double)
        cdef View vertex = rows_of(self.function(
            PyByteArray_FromStringAndSize(<char*>scores, shape.scratch - extra_bytes),
            PyByteArray_FromStringAndSize(<char*>extra, extra_bytes),
            tuple([<int>shape.settings[axis] for axis in range(self.rank)]),
        ), 1)
        if vertex.data != NULL:
            memcpy(scratch, vertex.data, shape.scratch)
        return vertex.data != NULL

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        return self.ask(shape, scores, extra, scratch)
