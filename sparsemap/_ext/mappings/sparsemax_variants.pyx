"""Sparsemax at a temperature, and with a limit on its non-zeros."""

from libc.math cimport INFINITY

from sparsemap._ext.linalg.projections cimport project_count, ranked
from sparsemap._ext.mappings.emission cimport Output, Scratch
from sparsemap._ext.mappings.entmax cimport EntmaxJob
from sparsemap._ext.mappings.packed_rows cimport get, list_all, lower_by_top, precision, put, put_all, width
from sparsemap._ext.base.vectors cimport Doubles, Floats, Vector, splat_as, larger, lane_min, smaller
from sparsemap._ext.mappings.rowwise cimport Strided, strided
from sparsemap._ext.base.vectors cimport largest, vectorised


cdef vectorised temper(Vector* scores, Py_ssize_t n, double temperature) noexcept nogil:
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


cdef inline double below_kth(const Vector* p, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """A number below the k-th best probability, or 0: the least of the maxima of k disjoint sets bounds that."""
    cdef Py_ssize_t first, i, n_sets = (k + width(p) - 1) // width(p), n_vectors = n // width(p)
    cdef Vector best, least = splat_as(p, 1)
    for first in range(min(n_sets, n_vectors + 1)):
        best = splat_as(p, 0)
        i = first
        while i < n_vectors:
            best = larger(best, p[i])
            i += n_sets
        least = smaller(least, best)
    return lane_min(least) * (1 - 4 * precision(p))


cdef vectorised keep_best(
    const Vector* scores, Vector* p, Py_ssize_t n, Py_ssize_t k, const Scratch* scratch
) noexcept nogil:
    """If the support of sparsemax is larger than k, solve again on the k best scores. Ties go to the first."""
    cdef int* indices = scratch.search.indices
    cdef double* values = scratch.wide
    cdef double top, least = below_kth(p, n, k), threshold = -INFINITY
    cdef Py_ssize_t i, kept = 0, ties = k, count = list_all(p, n, least, indices)
    if count <= k and not least > 0:
        return
    for i in range(count):
        values[i] = get(scores, indices[i])
    least = ranked(values, count, k - 1, values + n)
    for i in range(count):
        ties -= values[i] > least
    for i in range(count):
        values[kept], indices[kept] = values[i], indices[i]
        ties -= values[i] == least
        kept += (values[i] > least) | ((values[i] == least) & (ties >= 0))
    top = largest(values, k)
    for i in range(k):
        values[i] -= top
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
