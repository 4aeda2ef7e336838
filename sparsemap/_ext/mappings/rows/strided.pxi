# The rows of an aligned array with any strides, broadcast to a shape. They lie along the last axis, in C order.

cdef enum:
    MOST_AXES = 64


cdef vectorised copy_spaced(const real* source, Py_ssize_t step, Py_ssize_t n, real* target) noexcept nogil:
    cdef Py_ssize_t i
    cdef real first = source[0]
    if step == 0:
        for i in range(n):
            target[i] = first
    else:
        for i in range(n):
            target[i] = source[i * step]


@cython.final
cdef class Strided:
    cdef Py_buffer buffer
    cdef char* data  # NULL for None
    cdef Py_ssize_t length, step  # of a row
    cdef int n_axes  # the other axes, innermost first, merged where their strides allow
    cdef Py_ssize_t[MOST_AXES] sizes, strides

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)

    cdef char* start(self, Py_ssize_t row) noexcept nogil:
        cdef char* found = self.data
        cdef int axis
        for axis in range(self.n_axes - 1):
            found += row % self.sizes[axis] * self.strides[axis]
            row //= self.sizes[axis]
        return found + row * self.strides[self.n_axes - 1]

    cdef void copy(self, Py_ssize_t row, void* target) noexcept nogil:
        if self.step == self.buffer.itemsize:
            memcpy(target, self.start(row), self.length * self.step)
        elif self.buffer.itemsize == 4:
            copy_spaced(<float*>self.start(row), self.step // 4, self.length, <float*>target)
        else:
            copy_spaced(<double*>self.start(row), self.step // 8, self.length, <double*>target)

    cdef const void* contiguous(self, Py_ssize_t row, void* scratch) noexcept nogil:
        """The row, copied to `scratch` only if it has to be."""
        if self.step == self.buffer.itemsize:
            return self.start(row)
        self.copy(row, scratch)
        return scratch

    cdef double first_or(self, Py_ssize_t row, double default) noexcept nogil:
        """The first number of a row of floats or doubles, or the default if there is no array."""
        return read(Numbers(self.start(row), self.buffer.itemsize == 4), 0) if self.data else default


cdef Strided strided(array, tuple shape):
    cdef Strided view = Strided.__new__(Strided)
    cdef Py_ssize_t size, stride
    cdef int back, axis, last = 0
    if array is None:
        return view
    PyObject_GetBuffer(array, &view.buffer, PyBUF_STRIDES)
    view.data, view.sizes[0] = <char*>view.buffer.buf, 1
    for back in range(1, len(shape) + 1):
        axis, size = view.buffer.ndim - back, shape[len(shape) - back]
        stride = view.buffer.strides[axis] if axis >= 0 and view.buffer.shape[axis] > 1 else 0
        if stride and view.buffer.shape[axis] != size:
            raise ValueError(f"an array of shape {array.shape} does not broadcast to {shape}")
        if back == 1:
            view.length, view.step = size, stride
        elif view.sizes[last] == 1:
            view.sizes[last], view.strides[last] = size, stride
        elif size == 1 or stride == view.sizes[last] * view.strides[last]:
            view.sizes[last] *= size
        else:
            last += 1
            view.sizes[last], view.strides[last] = size, stride
    view.n_axes = last + 1
    return view
