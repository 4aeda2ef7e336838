"""Buffers of NumPy arrays."""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memset


@cython.freelist(32)
cdef class View:
    def __cinit__(self, array, Py_ssize_t rows=-1):
        """With `rows`, the array is contiguous, and is read as that many rows whatever its shape."""
        cdef int axis, last
        if array is None:
            return
        PyObject_GetBuffer(array, &self.buffer, PyBUF_C_CONTIGUOUS)
        self.data, last = <char*>self.buffer.buf, self.buffer.ndim - 1
        if rows >= 0:
            self.strides[0] = self.buffer.len // max(rows, 1)
            self.length = self.strides[0] // self.buffer.itemsize
            return
        self.length = self.buffer.shape[last]
        for axis in range(min(last, 2)):
            self.strides[axis] = self.buffer.strides[axis] if self.buffer.shape[axis] > 1 else 0

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)

    cdef void zero(self, Py_ssize_t item) noexcept nogil:
        if self.length:
            memset(self.at(item, 0), 0, self.length * self.buffer.itemsize)
