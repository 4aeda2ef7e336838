"""Finds bad scores."""

from libc.math cimport INFINITY, fabs

from sparsemap._ext.arrays cimport read
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.program cimport FILL_SIZE, softened
from sparsemap._ext.vectors cimport vectorised
from sparsemap._ext.workspace cimport doubles

cdef double LARGEST = 1e150  # sums and squares of such scores stay finite


cdef vectorised count_unusual(const double* scores, Py_ssize_t n, long long* count) noexcept nogil:
    cdef Py_ssize_t i
    cdef long long total = 0
    for i in range(n):
        total += (not fabs(scores[i]) <= <double>FILL_SIZE) & (scores[i] != -INFINITY)
    count[0] = total


cdef vectorised limit_fills(double* scores, Py_ssize_t n, long long* n_fills, long long* n_bad) noexcept nogil:
    cdef Py_ssize_t i
    cdef long long fills = 0, bad = 0
    cdef double score
    for i in range(n):
        score = scores[i]
        fills, bad = fills + ((score < -<double>FILL_SIZE) & (score > -INFINITY)), bad + (not score <= LARGEST)
        scores[i] = -LARGEST if (score < -LARGEST) & (score > -INFINITY) else score
    n_fills[0], n_bad[0] = fills, bad


cdef int screen(double* scores, Py_ssize_t n, bint* fills) noexcept nogil:
    cdef Py_ssize_t i
    cdef long long unusual, n_fills = 0, n_bad = 0
    count_unusual(scores, n, &unusual)
    if unusual:
        limit_fills(scores, n, &n_fills, &n_bad)
    fills[0] |= n_fills > 0
    for i in range(n if n_bad else 0):
        if not scores[i] <= LARGEST:
            return i
    return -1


cdef int load_extra(
    Scope* scope, Numbers source, int size, Softening softening, double coldness, Arena* arena, bint* fills
) except -2 nogil:
    cdef int i
    cdef double* extra = doubles(arena, scope.extra_size)
    for i in range(scope.extra_size):
        extra[i] = read(source, scope.extra_positions[i] - size)
        extra[i] = coldness * (softened(extra[i], softening) if softening.fill > -INFINITY else extra[i])
    scope.extra = extra
    if screen(extra, scope.extra_size, fills) < 0:
        return -1
    for i in range(scope.extra_size):
        if (<Oracle>scope.oracle).pads_extra(scope, i):
            extra[i] = -INFINITY
    i = screen(extra, scope.extra_size, fills)
    return scope.extra_positions[i] if i >= 0 else -1
