"""Buffers of NumPy arrays."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memset


@cython.freelist(32)
cdef class View:
    def __cinit__(self, array):
        cdef int axis, last
        if array is None:
            return
        PyObject_GetBuffer(array, &self.buffer, PyBUF_STRIDES)
        last = self.buffer.ndim - 1
        self.data, self.length = <char*>self.buffer.buf, self.buffer.shape[last]
        if self.length > 1 and self.buffer.len and self.buffer.strides[last] != self.buffer.itemsize:
            raise ValueError("the last axis must be contiguous")
        for axis in range(min(last, 2)):
            self.strides[axis] = self.buffer.strides[axis] if self.buffer.shape[axis] > 1 else 0

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)

    cdef void zero(self, Py_ssize_t item) noexcept nogil:
        if self.length:
            memset(self.at(item, 0), 0, self.length * self.buffer.itemsize)
