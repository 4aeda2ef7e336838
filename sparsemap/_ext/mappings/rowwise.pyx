"""Rows of strided arrays, and threads over them."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY
from libc.string cimport memcpy

from sparsemap._ext.base.arrays cimport Numbers, read, rows_of
from sparsemap._ext.base.threads cimport Worker
from sparsemap._ext.mappings.packed_rows cimport PADDING, put_all, real
from sparsemap._ext.base.vectors cimport Doubles, Floats
from sparsemap._ext.base.vectors cimport vectorised
from sparsemap._ext.base.memory cimport spend, take

cdef double ITEM_OPERATIONS = 2e5
cdef double THREAD_OPERATIONS = 1e6  # less work than this does not repay waking a thread


cdef vectorised copy_kept(
    const real* source, const char* mask, Py_ssize_t step, Py_ssize_t n, real* target
) noexcept nogil:
    cdef Py_ssize_t i
    cdef real value, hidden = -INFINITY
    if step == 1:
        for i in range(n):
            value = source[i]
            target[i] = value if mask[i] else hidden
    else:
        for i in range(n):
            target[i] = source[i] if mask[i * step] else hidden


cdef vectorised copy_spaced(const real* source, Py_ssize_t step, Py_ssize_t n, real* target) noexcept nogil:
    cdef Py_ssize_t i
    cdef real first = source[0]
    if step == 0:
        for i in range(n):
            target[i] = first
    else:
        for i in range(n):
            target[i] = source[i * step]


@cython.freelist(8)
cdef class Strided:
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
        if self.step == self.buffer.itemsize:
            return self.start(row)
        self.copy(row, scratch)
        return scratch

    cdef double first(self, Py_ssize_t row) noexcept nogil:
        return read(Numbers(self.start(row), self.buffer.itemsize == 4), 0)


cdef Strided NOTHING = Strided()


cdef Strided strided(array, tuple shape):
    if array is None:
        return NOTHING
    cdef Strided view = Strided.__new__(Strided)
    cdef Py_ssize_t size, stride
    cdef int back, axis, last = 0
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


cdef class RowJob(Job):
    def __init__(self, source, mask, out, double cost):
        self.shape, self.single, self.cost = source.shape, source.itemsize == 4, cost
        self.source, self.mask = strided(source, self.shape), strided(mask, self.shape)
        self.n = self.source.length
        if self.n > INT_MAX // 2:
            raise ValueError(f"a row can hold at most {INT_MAX // 2} scores, not {self.n}")
        self.n_rows = source.size // max(self.n, 1)
        self.out = rows_of(out, self.n_rows)

    def run_rows(self, int threads):
        cdef double row_cost = self.cost * (self.n + PADDING)
        self.rows_per_item = max(1, <Py_ssize_t>(ITEM_OPERATIONS / row_cost))
        threads = <int>min(<double>threads, 1 + self.n_rows * row_cost / THREAD_OPERATIONS)
        self.run((self.n_rows + self.rows_per_item - 1) // self.rows_per_item, threads)

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef Py_ssize_t first = item * self.rows_per_item, end = min(first + self.rows_per_item, self.n_rows)
        spend(&worker.space, self.cost * (self.n + PADDING) * (end - first))
        return self.map_rows(&worker.space, first, end)

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        return 0

    cdef void* new_row(self, Workspace* space) except NULL nogil:
        return take(&space.item, (self.n + PADDING) * self.source.buffer.itemsize)

    cdef void stage(self, Strided array, Py_ssize_t row, void* target) noexcept nogil:
        cdef const void* source
        if self.mask.data == NULL:
            array.copy(row, target)
            return
        source = array.contiguous(row, target)
        if self.single:
            copy_kept(<float*>source, self.mask.start(row), self.mask.step, self.n, <float*>target)
        else:
            copy_kept(<double*>source, self.mask.start(row), self.mask.step, self.n, <double*>target)

    cdef const void* visible(self, Py_ssize_t row, void* scratch) noexcept nogil:
        if self.mask.data == NULL:
            return self.source.contiguous(row, scratch)
        self.stage(self.source, row, scratch)
        return scratch

    cdef void fill_output(self, Py_ssize_t row, double value) noexcept nogil:
        if self.single:
            put_all(<Floats*>self.out.at(row, 0), self.n, value)
        else:
            put_all(<Doubles*>self.out.at(row, 0), self.n, value)
