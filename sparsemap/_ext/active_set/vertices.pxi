"""Adds, scores and removes the vertices of an active set."""

cdef inline double diagonal_for(double outside, double norm) noexcept nogil:
    """From a vertex's squared distance from the hull and its squared norm; 0 if it counts as dependent."""
    return sqrt(outside) if outside > 1e-10 * norm else 0


cdef inline int size_of(const ActiveSet* self) noexcept nogil:
    return self.base.scope.shape.rows * self.base.scope.shape.cols


cdef inline double relative_score(const ActiveSet* self, int j) noexcept nogil:
    return (self.high[j] - self.reference) + self.low[j]


cdef int grow(ActiveSet* self, size_t capacity) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef size_t j, count = self.hull.factor.size, filled = self.capacity
    cdef size_t parts = self.hull.width * sizeof(int), extras = self.base.scope.shape.extra_width * sizeof(int)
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
    # The oracle writes parts and extras in one piece, so the last place has room for both.
    self.hull.vertices = <int*>enlarged(arena, self.hull.vertices, filled * parts, capacity * parts + extras)
    self.extras = <int*>enlarged(arena, self.extras, filled * extras, capacity * extras)
    return grow_values(self) if self.hull.length else 0


cdef inline void accumulate(const double* scores, const int* parts, int n, double* high, double* low) noexcept nogil:
    cdef double upper = high[0], lower = low[0]
    cdef int part
    for part in parts[:n]:
        add_exactly(scores[part] if part >= 0 else 0, &upper, &lower)
    high[0], low[0] = upper, lower


cdef void score_vertex(ActiveSet* self, int j) noexcept nogil:
    cdef const Scope* scope = self.base.scope
    self.high[j] = self.low[j] = 0
    if self.hull.length:
        score_values(self, j)
    accumulate(self.scores, parts_of(self, j), self.hull.width, self.high + j, self.low + j)
    accumulate(scope.extra, extras_of(self, j), scope.shape.extra_width, self.high + j, self.low + j)


# Make the best vertex under the shifted scores a candidate, after `earlier` others. Returns 0 if there is none.
cdef int call_oracle(ActiveSet* self, int earlier, bint shortlisted) except -1 nogil:
    cdef Scope* scope = self.base.scope
    cdef const double* shifted = self.scratch.shifted
    cdef int found, count = self.hull.factor.size + earlier
    cdef double passes = 10 + max(scope.shape.width, scope.shape.cols if scope.shape.extra_width else 0)
    cdef int* vertex
    if count >= self.capacity:
        grow(self, (2 * count if count < 256 else count + count // 2) // 8 * 8 + 4)
    vertex = parts_of(self, count)
    if shortlisted:
        found = (<Structure>scope.structure).best_shortlisted(&scope.shape, shifted, scope.extra, vertex, self.scratch.oracle)
    else:
        found = (<Structure>scope.structure).best(&scope.shape, shifted, scope.extra, vertex, self.scratch.oracle)
    if not found:
        return 0
    memcpy(extras_of(self, count), vertex + self.hull.width, scope.shape.extra_width * sizeof(int))
    if self.hull.length:
        keep_values(self)
    score_vertex(self, count)
    spend(self.base.space, count * (1.0 * count + self.hull.length) + size_of(self) * passes)
    return 1


# The score of vertex j at the current marginals.
cdef double reduced_score(const ActiveSet* self, int j) noexcept nogil:
    cdef double total = relative_score(self, j) - (penalty_of_values(self, j) if self.hull.length else 0)
    cdef int part
    for part in parts_of(self, j)[:self.hull.width]:
        if part >= 0:
            total -= self.base.weights[part] * self.scratch.marginals[part]
    return total


# How much the candidate improves on the active vertices, at the current marginals.
cdef double candidate_gain(const ActiveSet* self) noexcept nogil:
    # All active vertices have the same reduced score, so any one of them serves.
    return reduced_score(self, self.hull.factor.size) - reduced_score(self, 0)


# If the candidate is the best vertex at the current marginals: an upper bound on the optimum, up to a constant.
cdef double dual_bound(const ActiveSet* self) noexcept nogil:
    cdef const double* marginals = self.scratch.marginals
    cdef double offset, squares = 0
    cdef Py_ssize_t i
    for i in range(size_of(self)):
        offset = (marginals[i] - self.origin[i]) / self.hull.scale if self.hull.length else marginals[i]
        squares += self.base.weights[i] * offset * offset
    return self.reference + (reduced_score(self, self.hull.factor.size) + squares / 2)


# The candidate's new diagonal entry, or 0 if it is dependent. Its row of the factor is left in `target`.
cdef double distance_from_hull(ActiveSet* self) noexcept nogil:
    cdef Py_ssize_t j, width = self.hull.width, count = self.hull.factor.size
    cdef double* marks = self.scratch.marks
    cdef double norm = 1
    cdef int part
    for part in parts_of(self, count)[:width]:
        if part >= 0:
            marks[part] = self.base.weights[part]
            norm += marks[part]
    for j in range(count):
        self.target[j] = 1 + sum_at(marks, parts_of(self, j), width)
    for part in parts_of(self, count)[:width]:
        marks[part] = 0
    if self.hull.length:
        norm += overlap_values(self)
    solve_lower(&self.hull.factor, self.target)
    return diagonal_for(norm - dot(self.target, self.target, count), norm)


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
    memmove(parts_of(self, j), parts_of(self, j + 1), moved * self.hull.width * sizeof(int))
    memmove(extras_of(self, j), extras_of(self, j + 1), moved * self.base.scope.shape.extra_width * sizeof(int))
    memmove(self.hull.mixture + j, self.hull.mixture + j + 1, moved * sizeof(double))
    memmove(self.high + j, self.high + j + 1, moved * sizeof(double))
    memmove(self.low + j, self.low + j + 1, moved * sizeof(double))
    if self.hull.length:
        remove_values(self, j, moved)
    remove_row(&self.hull.factor, j, self.hull.ones, self.solved)
