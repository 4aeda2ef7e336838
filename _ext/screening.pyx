"""Finds bad and extreme scores."""

from libc.math cimport INFINITY, fabs

from sparsemap._ext.arrays cimport read
from sparsemap._ext.fills cimport MODERATE, without_overflow
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.vectors cimport vectorised
from sparsemap._ext.workspace cimport doubles

cdef double LARGEST = 1e150  # sums and squares of such scores stay finite


cdef vectorised count_extreme(const double* scores, Py_ssize_t n, long long* count) noexcept nogil:
    cdef Py_ssize_t i
    cdef long long total = 0
    for i in range(n):
        total += (not fabs(scores[i]) <= <double>MODERATE) & (scores[i] != -INFINITY)
    count[0] = total


cdef vectorised count_high(const double* scores, Py_ssize_t n, long long* count) noexcept nogil:
    """NaN counts too."""
    cdef Py_ssize_t i
    cdef long long total = 0
    for i in range(n):
        total += not scores[i] <= <double>MODERATE
    count[0] = total


cdef int screen(const double* scores, Py_ssize_t n, Extremes* extremes) noexcept nogil:
    cdef Py_ssize_t i
    cdef long long extreme, high = 0
    count_extreme(scores, n, &extreme)
    if extreme:
        count_high(scores, n, &high)
    if high:
        for i in range(n):
            if not scores[i] <= LARGEST:
                return i
    extremes.low |= extreme > high
    extremes.high |= high > 0
    return -1


cdef int load_extra(
    Scope* scope, Numbers source, int size, double coldness, Arena* arena, Extremes* extremes
) except -2 nogil:
    cdef int i
    cdef double* extra = doubles(arena, scope.extra_size)
    for i in range(scope.extra_size):
        extra[i] = coldness * without_overflow(read(source, scope.extra_positions[i] - size))
    scope.extra = extra
    if screen(extra, scope.extra_size, extremes) < 0:
        return -1
    for i in range(scope.extra_size):
        if (<Oracle>scope.oracle).pads_extra(scope, i):
            extra[i] = -INFINITY
    i = screen(extra, scope.extra_size, extremes)
    return scope.extra_positions[i] if i >= 0 else -1
