"""Buffers of NumPy arrays."""

cimport cython

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memset


@cython.freelist(32)
cdef class View:
    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)

    cdef void zero(self, Py_ssize_t item) noexcept nogil:
        if self.length:
            memset(self.at(item, 0), 0, self.length * self.buffer.itemsize)


cdef View NOTHING = View()


cdef View open_view(array):
    cdef View view = View.__new__(View)
    PyObject_GetBuffer(array, &view.buffer, PyBUF_C_CONTIGUOUS)
    view.data = <char*>view.buffer.buf
    return view


cdef View view_of(array):
    if array is None:
        return NOTHING
    cdef View view = open_view(array)
    cdef int axis, last = view.buffer.ndim - 1
    view.length = view.buffer.shape[last]
    for axis in range(min(last, 2)):
        view.strides[axis] = view.buffer.strides[axis] if view.buffer.shape[axis] > 1 else 0
    return view


cdef View rows_of(array, Py_ssize_t rows):
    if array is None:
        return NOTHING
    cdef View view = open_view(array)
    view.strides[0] = view.buffer.len // max(rows, 1)
    view.length = view.strides[0] // view.buffer.itemsize
    return view
