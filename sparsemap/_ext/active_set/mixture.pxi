"""Finds the best mixture of the active vertices: the minor cycle of Wolfe's method."""


cdef void rebase(ActiveSet* self, int j) noexcept nogil:
    """Measure scores from vertex j, which keeps them small."""
    cdef int k
    self.reference = self.high[j]
    for k in range(self.hull.factor.size):
        self.solved[k] = relative_score(self, k)
    solve_lower(&self.hull.factor, self.solved)


cdef void admit_candidate(ActiveSet* self) noexcept nogil:
    """Insert the candidate. If others mix to the same marginals, trade them for it until one runs out."""
    cdef double distance = distance_from_hull(self), probability = 0, step
    cdef int j, leaving
    while distance == 0:
        solve_upper(&self.hull.factor, self.target)
        step, leaving = INFINITY, 0
        for j in range(self.hull.factor.size):
            if self.target[j] > tolerances.PIVOT and self.hull.mixture[j] < step * self.target[j]:
                step, leaving = self.hull.mixture[j] / self.target[j], j
        for j in range(self.hull.factor.size):
            self.hull.mixture[j] = max(0.0, self.hull.mixture[j] - step * self.target[j])
        probability += step
        remove(self, leaving, True)
        distance = distance_from_hull(self)
    insert(self, distance, probability)


cdef vectorised optimise_mixture(ActiveSet* self) noexcept nogil:
    """Move to the best mixture of the active vertices, dropping those whose probability reaches zero."""
    cdef int j, count, leaving
    cdef double level, step
    cdef double* target = self.target
    cdef bint rebased = False
    while self.hull.factor.size > 1:
        count = self.hull.factor.size
        level = (dot(self.hull.ones, self.solved, count) - 1) / dot(self.hull.ones, self.hull.ones, count)
        if fabs(level) > tolerances.REBASE + self.hull.width and not rebased:
            rebase(self, count - 1)
            rebased = True
            continue
        for j in range(count):
            target[j] = self.solved[j] - level * self.hull.ones[j]
        solve_upper(&self.hull.factor, target)
        step, leaving = 1, -1
        for j in range(count):
            if target[j] < 0 and self.hull.mixture[j] <= step * (self.hull.mixture[j] - target[j]):
                step, leaving = self.hull.mixture[j] / (self.hull.mixture[j] - target[j]), j
        if leaving < 0:
            memcpy(self.hull.mixture, target, count * sizeof(double))
            return
        for j in range(count):
            self.hull.mixture[j] = max(0.0, self.hull.mixture[j] + step * (target[j] - self.hull.mixture[j]))
        remove(self, leaving, False)
        rebased = False
    self.hull.mixture[0] = 1
    rebase(self, 0)
