"""Sparsemax at a temperature, and with a limit on its non-zeros."""

from libc.math cimport INFINITY

from sparsemap._ext.counting cimport project_count, ranked
from sparsemap._ext.emission cimport Output, Scratch
from sparsemap._ext.entmax cimport EntmaxJob
from sparsemap._ext.packed_rows cimport get, list_all, lower_by_top, put, put_all
from sparsemap._ext.packs cimport Doubles, Floats, Pack
from sparsemap._ext.rowwise cimport Strided, strided
from sparsemap._ext.vectors cimport vectorised


cdef vectorised temper(Pack* scores, Py_ssize_t n, double temperature) noexcept nogil:
    lower_by_top(scores, n, 1 / temperature)


cdef class TemperedJob(EntmaxJob):
    cdef Strided temperatures
    cdef double temperature

    def __init__(self, scores, mask, out, double temperature, temperatures):
        EntmaxJob.__init__(self, scores, mask, out, 2, None)
        self.temperature, self.temperatures = temperature, strided(temperatures, self.shape)

    cdef const void* visible(self, Py_ssize_t row, void* scratch) noexcept nogil:
        self.stage(self.source, row, scratch)
        if self.single:
            temper(<Floats*>scratch, self.n, self.temperatures.first_or(row, self.temperature))
        else:
            temper(<Doubles*>scratch, self.n, self.temperatures.first_or(row, self.temperature))
        return scratch


cdef vectorised keep_best(
    const Pack* scores, Pack* p, Py_ssize_t n, Py_ssize_t k, const Scratch* scratch
) noexcept nogil:
    """If the support of sparsemax is larger than k, solve again on the k best scores. Ties go to the first."""
    cdef int* indices = scratch.search.indices
    cdef Py_ssize_t i, kept = 0, ties = k, count = list_all(p, n, 0, indices)
    cdef double* values = scratch.wide
    cdef double least, threshold = -INFINITY
    if count <= k:
        return
    for i in range(count):
        values[i] = get(scores, indices[i])
    least = ranked(values, count, k - 1, values + n)
    for i in range(count):
        ties -= values[i] > least
    for i in range(count):
        if values[i] > least or (values[i] == least and ties > 0):
            ties -= values[i] == least
            values[kept], indices[kept] = values[i], indices[i]
            kept += 1
    project_count(values, k, 1, 1, 0, &threshold, values + n, values + 2 * n)
    put_all(p, n, 0)
    for i in range(k):
        put(p, indices[i], values[n + i])


cdef class TopKJob(EntmaxJob):
    cdef Py_ssize_t k

    def __init__(self, scores, mask, out, Py_ssize_t k):
        EntmaxJob.__init__(self, scores, mask, out, 2, None)
        self.k = k

    cdef void finish(self, Py_ssize_t row, const void* scores, Output* output, const Scratch* scratch) noexcept nogil:
        if self.single:
            keep_best(<Floats*>scores, <Floats*>output.p, self.n, self.k, scratch)
        else:
            keep_best(<Doubles*>scores, <Doubles*>output.p, self.n, self.k, scratch)
