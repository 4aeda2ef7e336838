"""One run of neighbouring positions, as in answer extraction. Use it as `Custom(scores, WindowOracle())`."""

from libc.math cimport INFINITY

from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.projector cimport Shape


cdef class WindowOracle(Oracle):
    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width = shape.cols  # the most parts that a structure has

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int i, start = 0, first = 0, last = 0
        cdef double total = 0, best = -INFINITY
        for i in range(shape.cols):
            if total <= 0:
                total, start = 0, i
            total += scores[i]
            if total > best:
                best, first, last = total, start, i
        for i in range(shape.width):
            vertex[i] = i if first <= i <= last else -1
        return best > -INFINITY
