"""The proximal point method on the dual (Rockafellar, 1976), for an active set that has stalled.

Tiny extra scores make the problem nearly a linear program, on which the active set needs very many exchanges of
vertices. Around a guess w of the solution, the scores w + c (scores - w) with c times the extra scores are an
ordinary problem for a large c. Its solution improves the guess, and c falls step by step to 1.
"""


cdef int take_proximal_steps(ActiveSet* self, const double* scores, long long limit) except -1 nogil:
    """Gather the solution's vertices, in at most `limit` further iterations. The first guess is the smoothed centre."""
    cdef Projector* base = &self.base
    cdef Projector given = self.base
    cdef Scope* scope = base.scope
    cdef Arena* arena = &base.space.item
    cdef Py_ssize_t i, size = size_of(self)
    cdef double* extra = scope.extra
    cdef double* guess = <double*>memcpy(doubles(arena, size), self.centre, size * sizeof(double))
    cdef double* stretched = doubles(arena, size)
    cdef double* found = doubles(arena, size)
    cdef double stretch = min(tuning.PROXIMAL_GAP * self.hull.width / base.gap, tolerances.LARGEST_STRETCH)
    scope.extra, base.limit = doubles(arena, scope.extra_size), limit
    while stretch > tuning.PROXIMAL_SHRINK and base.limit > 0:
        for i in range(size):
            stretched[i] = stretch * (scores[i] - base.weights[i] * guess[i]) + base.weights[i] * guess[i]
        for i in range(scope.extra_size):
            scope.extra[i] = stretch * extra[i]
        base.tolerance = given.tolerance * max(stretch / 10, 1.0)
        base.project(base, stretched, found)
        for i in range(size):
            guess[i] += (found[i] - guess[i]) / stretch
        base.limit, given.iterations = base.limit - base.iterations, given.iterations + base.iterations
        stretch /= tuning.PROXIMAL_SHRINK
    scope.extra, self.base = extra, given
    return 0
