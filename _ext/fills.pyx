"""Finds and softens fills."""

from libc.math cimport NAN, fabs

from sparsemap._ext.arrays cimport read
from sparsemap._ext.vectors cimport largest, vectorised
from sparsemap._ext.workspace cimport take


cdef inline bint is_fill(double score) noexcept nogil:
    return (score < -<double>MODERATE) & (score > -INFINITY)


cdef vectorised find_largest_ordinary(const double* scores, Py_ssize_t n, double* size) noexcept nogil:
    cdef double[256] sizes  # a maximum becomes vector code only over numbers that are in memory
    cdef Py_ssize_t i, start, count
    for start in range(0, n, 256):
        count = min(n - start, 256)
        for i in range(count):
            sizes[i] = fabs(scores[start + i]) if scores[start + i] >= -<double>MODERATE else 0
        size[0] = max(size[0], largest(sizes, count))


cdef vectorised mark(const double* scores, Py_ssize_t n, char* marks) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        marks[i] = is_fill(scores[i])


cdef vectorised soften(double* scores, Py_ssize_t n, double stand_in) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        scores[i] = stand_in if is_fill(scores[i]) else scores[i]


cdef bint are_shifted(const double* scores, Py_ssize_t n) noexcept nogil:
    cdef double score, top = largest(scores, n) if n else 0
    for score in scores[:n if is_fill(top) else 0]:
        if -INFINITY < score < top:
            return True
    return False


cdef int soften_fills(
    Fills* fills, double* scores, Py_ssize_t n, Scope* scopes, int n_scopes, double parts, double penalty, Arena* arena
) except -1 nogil:
    cdef const Scope* scope
    cdef double weight, size = 0
    find_largest_ordinary(scores, n, &size)
    for scope in scopes[:n_scopes]:
        find_largest_ordinary(scope.extra, scope.extra_size, &size)
    weight = 4 * (size + penalty or 1) * (parts + 1)
    fills[0] = Fills(<char*>take(arena, n), -min(weight, <double>MODERATE), weight <= <double>MODERATE, False)
    mark(scores, n, fills.marks)
    soften(scores, n, fills.stand_in)
    for scope in scopes[:n_scopes]:
        soften(scope.extra, scope.extra_size, fills.stand_in)
    return 0


cdef double common_fill(
    const Fills* fills, Numbers scores, const int* positions, const Scope* scope, Py_ssize_t n, Numbers extra, int size,
    double coldness,
) noexcept nogil:
    cdef double score, lowest = INFINITY, highest = -INFINITY
    cdef Py_ssize_t i
    if not fills.outweighs:
        return NAN
    for i in range(n):
        if fills.marks[i]:
            score = read(scores, positions[i])
            lowest, highest = min(lowest, score), max(highest, score)
    for i in range(scope.extra_size):
        score = read(extra, scope.extra_positions[i] - size)
        if scope.extra[i] > -INFINITY and is_fill(without_overflow(score) * coldness):
            lowest, highest = min(lowest, score), max(highest, score)
    return lowest if lowest == highest else NAN
