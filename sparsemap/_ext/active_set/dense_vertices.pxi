"""Real-valued vertices, stored as dense vectors.

Scores and overlaps are those of (vertex - origin) / scale. That problem has the same solution, and lets the
solver's tolerances hold whatever the size and the offset of the vertices.
"""


cdef inline double* values_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.hull.values + j * self.hull.length


cdef inline double* extra_values_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.extra_values + j * self.base.scope.extra_size


cdef int grow_values(ActiveSet* self, size_t filled) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef size_t parts = self.hull.length * sizeof(double), extras = self.base.scope.extra_size * sizeof(double)
    self.hull.values = <double*>enlarged(arena, self.hull.values, filled * parts, self.capacity * parts)
    self.extra_values = <double*>enlarged(arena, self.extra_values, filled * extras, self.capacity * extras)
    if self.origin == NULL:
        self.origin = doubles(arena, self.hull.length + self.base.scope.extra_size)
    return 0


cdef void shift_values(ActiveSet* self, int j, size_t moved) noexcept nogil:
    memmove(values_of(self, j), values_of(self, j + 1), moved * self.hull.length * sizeof(double))
    memmove(extra_values_of(self, j), extra_values_of(self, j + 1), moved * self.base.scope.extra_size * sizeof(double))


cdef void keep_values(ActiveSet* self, int count) noexcept nogil:
    cdef const double* vertex = <double*>self.oracle_scratch
    cdef size_t i, size = self.hull.length, extra_size = self.base.scope.extra_size
    cdef double top = 0, distance = 0
    memcpy(values_of(self, count), vertex, size * sizeof(double))
    memcpy(extra_values_of(self, count), vertex + size, extra_size * sizeof(double))
    if count == 0:
        memcpy(self.origin, vertex, (size + extra_size) * sizeof(double))
    if self.has_scale:
        return
    # So far the only vertex is the origin, which is zero in any unit.
    for i in range(size):
        top, distance = max(top, fabs(vertex[i])), max(distance, fabs(vertex[i] - self.origin[i]))
    self.has_scale = distance > tolerances.SAME_VERTEX * top
    if self.has_scale or (count == 0 and top > 0):
        self.hull.scale = distance if self.has_scale else top


cdef void score_values(ActiveSet* self, int j) noexcept nogil:
    cdef Py_ssize_t i, size = self.hull.length
    cdef const double* vertex = values_of(self, j)
    cdef double step, high = 0, low = 0, total, unit = self.hull.scale * self.hull.scale
    for i in range(size):
        step = vertex[i] - self.origin[i]
        if step != 0:
            add_exactly(self.scores[i] * step, &high, &low)
            low -= self.base.weights[i] * self.origin[i] * step
    for i in range(self.base.scope.extra_size):
        step = extra_values_of(self, j)[i] - self.origin[size + i]
        if step != 0:
            add_exactly(self.base.scope.extra[i] * step, &high, &low)
    total, self.low[j] = high, 0
    add_exactly(low, &total, self.low + j)
    self.high[j], self.low[j] = total / unit, self.low[j] / unit


cdef double extra_score_of_values(const ActiveSet* self, int j) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(self.base.scope.extra_size):
        if extra_values_of(self, j)[i] != 0:
            total += extra_values_of(self, j)[i] * self.base.scope.extra[i]
    return total


cdef double magnitude_of_values(const ActiveSet* self) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(self.hull.length):
        if self.hull.values[i] != 0:
            total += fabs(self.scores[i])
    return total / self.hull.scale


cdef inline double dense_overlap(const ActiveSet* self, const double* a, const double* b) noexcept nogil:
    cdef const double* origin = self.origin
    cdef const double* weights = self.base.weights
    cdef Py_ssize_t i, lane, size = self.hull.length
    cdef double[4] sums = [0, 0, 0, 0]
    for i in range(0, size - 3, 4):
        for lane in range(i, i + 4):
            sums[lane - i] += weights[lane] * (a[lane] - origin[lane]) * (b[lane] - origin[lane])
    for i in range(size - size % 4, size):
        sums[0] += weights[i] * (a[i] - origin[i]) * (b[i] - origin[i])
    return (sums[0] + sums[1] + sums[2] + sums[3]) / (self.hull.scale * self.hull.scale)


cdef double penalty_of_values(const ActiveSet* self, int j) noexcept nogil:
    return dense_overlap(self, self.marginals, values_of(self, j))


cdef double square_from_origin(const ActiveSet* self, const double* point) noexcept nogil:
    return dense_overlap(self, point, point)


cdef vectorised write_overlaps(ActiveSet* self) noexcept nogil:
    cdef int j, count = self.hull.factor.size
    for j in range(count + 1):
        self.target[j] = 1 + dense_overlap(self, values_of(self, count), values_of(self, j))


cdef void overlap_values(ActiveSet* self) noexcept nogil:
    write_overlaps(self)


cdef vectorised mix(const double* vertices, Py_ssize_t size, const Hull* hull, double sign, double* out) noexcept nogil:
    """Add the mixture as steps from the first vertex, so that what all vertices share is exact."""
    cdef Py_ssize_t i, j
    cdef double amount
    for j in range(1, hull.factor.size):
        amount = sign * hull.mixture[j]
        for i in range(size):
            out[i] += amount * (vertices[j * size + i] - vertices[i])
    if hull.factor.size:
        for i in range(size):
            out[i] += sign * vertices[i]


cdef void mix_values(ActiveSet* self) noexcept nogil:
    fill(self.marginals, self.hull.length, 0)
    mix(self.hull.values, self.hull.length, &self.hull, 1, self.marginals)


cdef void mix_extra_values(const ActiveSet* self, double sign) noexcept nogil:
    mix(self.extra_values, self.base.scope.extra_size, &self.hull, sign, self.base.scope.extra_marginals)


cdef int check_maximal(const ActiveSet* self) except -1 nogil:
    cdef Py_ssize_t i, count = self.hull.factor.size
    cdef double score, new, old, gain = 0, size = self.hull.scale * self.hull.scale
    for i in range(self.hull.length + self.base.scope.extra_size):
        if i < self.hull.length:
            score, new, old = self.gradient[i], values_of(self, count)[i], values_of(self, 0)[i]
        else:
            score = self.base.scope.extra[i - self.hull.length]
            new, old = extra_values_of(self, count)[i - self.hull.length], self.extra_values[i - self.hull.length]
        if new != old:
            gain, size = gain + score * (new - old), size + fabs(score * (new - old))
    if gain < -tolerances.WORSE_VERTEX * size:
        with gil:
            raise ValueError(
                f"the oracle does not maximise: it returned a vertex that scores {-gain:.3g} less than an earlier one"
            )
    return 0


cdef int list_used(const double* vertices, Py_ssize_t size, int count, int* used) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef int n_used = 0
    for i in range(size):
        for j in range(count):
            if vertices[j * size + i] != 0:
                used[n_used] = i
                n_used += 1
                break
    return n_used


cdef int renumber_values(
    const ActiveSet* self, Face* face, Hull* hull, const int* positions, int* slots, bint with_extra
) except -1 nogil:
    cdef Arena* arena = &self.base.space.temp
    cdef Py_ssize_t i, j, count = self.hull.factor.size, extra_size = self.base.scope.extra_size if with_extra else 0
    cdef const double* source
    cdef int* used = ints(arena, self.hull.length + extra_size)
    cdef int n_parts = list_used(self.hull.values, self.hull.length, count, used)
    hull.first, hull.length = face.size, n_parts + list_used(self.extra_values, extra_size, count, used + n_parts)
    hull.values = doubles(arena, count * hull.length)
    for i in range(hull.length):
        if i < n_parts:
            slots[used[i]] = add_variable(face, self.base.weights[used[i]], positions[used[i]])
        else:
            add_variable(face, 1, self.base.scope.extra_positions[used[i]])
    for j in range(count):
        for i in range(hull.length):
            source = values_of(self, j) if i < n_parts else extra_values_of(self, j)
            hull.values[j * hull.length + i] = source[used[i]]
    return 0


cdef VertexForm DENSE = VertexForm(
    binary=False, grow=grow_values, keep=keep_values, shift_down=shift_values, score=score_values,
    extra_score=extra_score_of_values, magnitude=magnitude_of_values, penalty_slope=penalty_of_values,
    squared_norm=square_from_origin, overlaps=overlap_values, mix=mix_values, mix_extra=mix_extra_values,
    check=check_maximal, renumber=renumber_values,
)
