"""Facial reduction (Borwein and Wolkowicz, 1981): the smallest face that holds a factor's marginals, by the oracle.

In a graph, the vertices that tie under a factor's reduced scores can span more than that face, because the
multipliers need not be unique. The faces of several factors would then have directions in common that leave one of
the polytopes. So normal vectors are added to the scores until only the smallest face ties.

The centre of the vertices in use lies deep inside that face. Other tied vertices belong to it exactly when a step
from the centre, away from them, stays feasible. If it does not, its projection leaves a normal that cuts some off.
"""

cdef int MAX_REDUCTIONS = 100


cdef void keep_used(ActiveSet* self, double least) noexcept nogil:
    cdef int j
    for j in range(self.hull.factor.size - 1, -1, -1):
        if self.hull.mixture[j] <= least:
            remove(self, j, False)
    fill(self.hull.mixture, self.hull.factor.size, 1.0 / self.hull.factor.size)


cdef void average(const ActiveSet* self, int first, int end, double* point) noexcept nogil:
    cdef Py_ssize_t j
    fill(point - 1, size_of(self) + 1, 0)
    for j in range(first, end):
        add_vertex(&self.hull, j, 1.0 / (end - first), point)


cdef double project_near(ActiveSet* self, const double* slopes, const double* point, double* found) except -1 nogil:
    """Project with scores whose optimum is the point, if it ties under the slopes. Returns how far that is off."""
    cdef double* scores = <double*>self.scores
    cdef double distance = 0
    cdef Py_ssize_t i
    for i in range(size_of(self)):
        scores[i] = slopes[i] + self.base.weights[i] * point[i]
    self.base.project(&self.base, scores, found)
    for i in range(size_of(self)):
        distance = max(distance, fabs(found[i] - point[i]))
    return distance / self.hull.scale


cdef bint all_used(const ActiveSet* self, double least) noexcept nogil:
    cdef double probability
    for probability in self.hull.mixture[:self.hull.factor.size]:
        if probability <= least:
            return False
    return True


# Leaves vertices that span that face. Their mixture is no longer the solution.
cdef int span_minimal_face(ActiveSet* self, double tie) except -1 nogil:
    span(self, tie)
    if all_used(self, tie):
        return 0
    cdef Arena* arena = &self.base.space.item
    cdef Py_ssize_t i, size = size_of(self)
    cdef double* slopes = doubles(arena, size)
    cdef double* steeper = doubles(arena, size)
    cdef double* found = doubles(arena, size)
    cdef double* centre = doubles(arena, size + 1) + 1
    cdef double* beyond = doubles(arena, size + 1) + 1
    cdef double step = tuning.FACIAL_STEP, rounding = max(tolerances.TIE, tie)
    cdef int used, _round
    for i in range(size):
        slopes[i] = self.scores[i] - self.base.weights[i] * self.marginals[i]
    self.scores, self.base.limit = doubles(arena, size), -1
    keep_used(self, tie)
    average(self, 0, self.hull.factor.size, centre)
    # Bounds on single parts need no search.
    if self.form.binary:
        for i in range(size):
            slopes[i] += (centre[i] > 1 - tolerances.TIE) - (centre[i] < tolerances.TIE)
    project_near(self, slopes, centre, found)
    for _round in range(MAX_REDUCTIONS):
        keep_used(self, rounding)
        used = self.hull.factor.size
        span(self, tie)
        if self.hull.factor.size == used:
            break
        average(self, used, self.hull.factor.size, beyond)
        for i in range(size):
            beyond[i] = centre[i] + step / used * (centre[i] - beyond[i])
        if project_near(self, slopes, beyond, found) <= rounding:
            span(self, tie)
            break
        for i in range(size):
            steeper[i] = slopes[i] + self.base.weights[i] * (beyond[i] - found[i])
        if project_near(self, steeper, centre, found) <= rounding:
            memcpy(slopes, steeper, size * sizeof(double))
        else:  # the step left through a facet that does not hold the centre
            step /= 8
            project_near(self, slopes, centre, found)
    return 0
