"""Finds, scores, adds and removes the vertices of an active set, and keeps the Cholesky factor of their Gram matrix."""


cdef inline int size_of(const ActiveSet* self) noexcept nogil:
    return self.base.scope.shape.rows * self.base.scope.shape.cols


cdef inline double relative_score(const ActiveSet* self, int j) noexcept nogil:
    return (self.high[j] - self.reference) + self.low[j]


cdef inline double diagonal_for(double outside, double norm) noexcept nogil:
    """From a vertex's squared distance from the hull and its squared norm; 0 if it counts as dependent."""
    return sqrt(outside) if outside > tolerances.DEPENDENT_VERTEX * norm else 0


cdef int grow(ActiveSet* self, size_t capacity) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef size_t j, count = self.hull.factor.size, filled = self.capacity
    cdef double* vectors = doubles(arena, 6 * capacity)
    cdef double** fields[6]
    cdef Triangle factor = Triangle(doubles(arena, capacity * capacity), count, capacity, False)
    fields[:] = [&self.hull.ones, &self.hull.mixture, &self.high, &self.low, &self.solved, &self.target]
    for j in range(6):
        if filled:
            memcpy(vectors + j * capacity, fields[j][0], filled * sizeof(double))
        fields[j][0] = vectors + j * capacity
    for j in range(count):
        memcpy(column(&factor, j) + j, column(&self.hull.factor, j) + j, (count - j) * sizeof(double))
    self.hull.factor, self.capacity = factor, capacity
    return self.form.grow(self, filled)


cdef vectorised set_gradient(ActiveSet* self, const double* marginals) noexcept nogil:
    cdef double* gradient = self.gradient
    cdef const double* scores = self.scores
    cdef const double* weights = self.base.weights
    cdef Py_ssize_t i
    for i in range(size_of(self)):
        gradient[i] = scores[i] - weights[i] * marginals[i]


cdef int call_oracle(ActiveSet* self, int earlier, bint shortlisted) except -1 nogil:
    """Make the best vertex under the gradient a candidate, after `earlier` others. Returns 0 if there is none."""
    cdef Scope* scope = self.base.scope
    cdef int found, count = self.hull.factor.size + earlier
    cdef double passes = 10 + max(scope.shape.width, scope.shape.cols if scope.shape.extra_width else 0)
    if count >= self.capacity:
        grow(self, (2 * count if count < 256 else count + count // 2) // 8 * 8 + 4)
    cdef int* vertex = parts_of(self, count)
    if shortlisted:
        found = (<Structure>scope.structure).best_shortlisted(
            &scope.shape, self.gradient, scope.extra, vertex, self.oracle_scratch
        )
    else:
        found = (<Structure>scope.structure).best(&scope.shape, self.gradient, scope.extra, vertex, self.oracle_scratch)
    if not found:
        return 0
    self.form.keep(self, count)
    self.form.score(self, count)
    spend(self.base.space, count * (1.0 * count + self.hull.length) + size_of(self) * passes)
    return 1


cdef double reduced_score(const ActiveSet* self, int j) noexcept nogil:
    """The slope of the objective towards vertex j, up to a constant."""
    return relative_score(self, j) - self.form.penalty_slope(self, j)


cdef double candidate_gain(const ActiveSet* self, int earlier) noexcept nogil:
    """How much a candidate improves on the active vertices, which all have the same reduced score."""
    return reduced_score(self, self.hull.factor.size + earlier) - reduced_score(self, 0)


cdef double distance_from_hull(ActiveSet* self) noexcept nogil:
    """The candidate's new diagonal entry, or 0 if it is dependent. Its row of the factor is left in `target`."""
    cdef int count = self.hull.factor.size
    self.form.overlaps(self)
    solve_lower(&self.hull.factor, self.target)
    return diagonal_for(self.target[count] - dot(self.target, self.target, count), self.target[count])


cdef void insert(ActiveSet* self, double distance, double probability) noexcept nogil:
    cdef int j, count = self.hull.factor.size
    for j in range(count):
        column(&self.hull.factor, j)[count] = self.target[j]
    column(&self.hull.factor, count)[count] = 1 / distance
    self.hull.ones[count] = (1 - dot(self.target, self.hull.ones, count)) / distance
    self.solved[count] = (relative_score(self, count) - dot(self.target, self.solved, count)) / distance
    self.hull.mixture[count] = probability
    self.hull.factor.size += 1


cdef void remove(ActiveSet* self, int j, bint with_candidate) noexcept nogil:
    cdef size_t moved = self.hull.factor.size + with_candidate - j - 1
    self.form.shift_down(self, j, moved)
    memmove(self.hull.mixture + j, self.hull.mixture + j + 1, moved * sizeof(double))
    memmove(self.high + j, self.high + j + 1, moved * sizeof(double))
    memmove(self.low + j, self.low + j + 1, moved * sizeof(double))
    remove_row(&self.hull.factor, j, self.hull.ones, self.solved)


cdef int add_hull(ActiveSet* self, Face* face, const int* positions, int* slots, bint with_extra) except -1 nogil:
    """Add the affine hull of the vertices to a face, as `Projector.add_face` does.

    The renumbered vertices are taken from the temporary arena, and last as long as the caller keeps it.
    """
    cdef int first = face.size
    cdef Hull hull = self.hull
    memset(slots, -1, size_of(self) * sizeof(int))
    if hull.factor.size > 1 or self.base.listing.wanted:
        self.form.renumber(self, face, &hull, positions, slots, with_extra)
        close_cell(face, HULL, first).hull = hull
    return 0
