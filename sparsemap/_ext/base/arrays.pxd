# Reading and writing NumPy arrays without the GIL.


# One batch item's numbers, in the caller's precision.
cdef struct Numbers:
    char* data
    bint single


cdef inline double read(Numbers numbers, Py_ssize_t i) noexcept nogil:
    return (<float*>numbers.data)[i] if numbers.single else (<double*>numbers.data)[i]


cdef inline void write(Numbers numbers, Py_ssize_t i, double value) noexcept nogil:
    if numbers.single:
        (<float*>numbers.data)[i] = <float>value
    else:
        (<double*>numbers.data)[i] = value


# Holds a contiguous array's buffer. Axes of length 1 broadcast.
cdef class View:
    cdef Py_buffer buffer
    cdef char* data  # NULL for None
    cdef Py_ssize_t length  # of the last axis
    cdef Py_ssize_t[2] strides  # of the first two axes

    cdef inline char* at(self, Py_ssize_t item, Py_ssize_t factor) noexcept nogil:
        return self.data + item * self.strides[0] + factor * self.strides[1]

    cdef inline Numbers numbers(self, Py_ssize_t item) noexcept nogil:
        return Numbers(self.at(item, 0), self.buffer.itemsize == 4)

    cdef void zero(self, Py_ssize_t item) noexcept nogil
cdef View view_of(array)

# The array as that many rows, whatever its shape.
cdef View rows_of(array, Py_ssize_t rows)
