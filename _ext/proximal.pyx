"""A sequence of better-scaled problems that leads to a stalled active set's solution."""

from libc.string cimport memcpy

from sparsemap._ext.projector cimport Projector, Scope
from sparsemap._ext.vertices cimport size_of
from sparsemap._ext.workspace cimport Arena, doubles

cdef double FIRST_GAP = 4  # for each part of a vertex, once the first problem is stretched
cdef double SHRINK = 3


cdef int approach(ActiveSet* self, const double* scores, long long limit) except -1 nogil:
    cdef Projector* base = &self.base
    cdef Projector given = self.base
    cdef Scope* scope = base.scope
    cdef Arena* arena = &base.space.item
    cdef Py_ssize_t i, size = size_of(self)
    cdef double* extra = scope.extra
    cdef double* guess = <double*>memcpy(doubles(arena, size), self.centre, size * sizeof(double))
    cdef double* stretched = doubles(arena, size)
    cdef double* found = doubles(arena, size)
    cdef double stretch = min(FIRST_GAP * self.hull.width / base.gap, 1e10)
    scope.extra, base.limit = doubles(arena, scope.extra_size), limit
    while stretch > SHRINK and base.limit > 0:
        for i in range(size):
            stretched[i] = stretch * (scores[i] - base.weights[i] * guess[i]) + base.weights[i] * guess[i]
        for i in range(scope.extra_size):
            scope.extra[i] = stretch * extra[i]
        base.tolerance = given.tolerance * max(stretch / 10, 1.0)
        base.project(base, stretched, found)
        for i in range(size):
            guess[i] += (found[i] - guess[i]) / stretch
        base.limit, given.iterations = base.limit - base.iterations, given.iterations + base.iterations
        stretch /= SHRINK
    scope.extra, self.base = extra, given
    return 0
