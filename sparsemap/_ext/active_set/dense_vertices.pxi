"""Real-valued vertices in the active set."""

# The active set's operations on real-valued vertices, which are dense. The candidate follows the active vertices.
#
# Scores and overlaps are those of (vertex - origin) / scale. That problem has the same solution, and lets the
# solver's tolerances hold whatever the size and the offset of the vertices.


cdef double SAME = 1e-9  # a relative difference between vertices that is the oracle's rounding error
cdef double WORSE = 1e-5  # a relative loss of score that is not


cdef inline double* values_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.hull.values + j * self.hull.length


cdef inline double* extra_values_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.extra_values + j * self.base.scope.extra_size


cdef int grow_values(ActiveSet* self) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef size_t count = self.hull.factor.size
    cdef size_t parts = self.hull.length * sizeof(double), extras = self.base.scope.extra_size * sizeof(double)
    self.hull.values = <double*>enlarged(arena, self.hull.values, count * parts, self.capacity * parts)
    self.extra_values = <double*>enlarged(arena, self.extra_values, count * extras, self.capacity * extras)
    if self.origin == NULL:
        self.origin = doubles(arena, self.hull.length + self.base.scope.extra_size)
    return 0


cdef void remove_values(ActiveSet* self, int j, size_t moved) noexcept nogil:
    memmove(values_of(self, j), values_of(self, j + 1), moved * self.hull.length * sizeof(double))
    memmove(extra_values_of(self, j), extra_values_of(self, j + 1), moved * self.base.scope.extra_size * sizeof(double))


# Make the oracle's last answer the candidate.
cdef void keep_values(ActiveSet* self) noexcept nogil:
    cdef const double* vertex = <double*>self.scratch.oracle
    cdef size_t i, size = self.hull.length, extra_size = self.base.scope.extra_size, count = self.hull.factor.size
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
    self.has_scale = distance > SAME * top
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


# <weights * marginals, vertex j>
cdef double penalty_of_values(const ActiveSet* self, int j) noexcept nogil:
    return dense_overlap(self, self.scratch.marginals, values_of(self, j))


cdef vectorised add_overlaps(ActiveSet* self) noexcept nogil:
    cdef int j, count = self.hull.factor.size
    self.target[count] = 0
    for j in range(count + 1):
        self.target[j] += dense_overlap(self, values_of(self, count), values_of(self, j))


# Add the candidate's overlap with each vertex to `target`, and return its squared norm.
cdef double overlap_values(ActiveSet* self) noexcept nogil:
    add_overlaps(self)
    return self.target[self.hull.factor.size]


cdef vectorised mix(const double* vertices, Py_ssize_t size, const Hull* hull, double sign, double* out) noexcept nogil:
    """Add the mixture as steps from the first vertex, so that what all vertices share is exact."""
    cdef Py_ssize_t i, j
    cdef double amount
    for j in range(1, hull.factor.size):
        amount = sign * hull.mixture[j]
        for i in range(size):
            out[i] += amount * (vertices[j * size + i] - vertices[i])
    for i in range(size if hull.factor.size else 0):
        out[i] += sign * vertices[i]


cdef void mix_values(ActiveSet* self) noexcept nogil:
    fill(self.scratch.marginals, self.hull.length, 0)
    mix(self.hull.values, self.hull.length, &self.hull, 1, self.scratch.marginals)


cdef void mix_extra_values(const ActiveSet* self, double sign) noexcept nogil:
    mix(self.extra_values, self.base.scope.extra_size, &self.hull, sign, self.base.scope.extra_marginals)


# Raises if the candidate is clearly worse than an active vertex.
cdef int check_maximal(const ActiveSet* self) except -1 nogil:
    cdef Py_ssize_t i, count = self.hull.factor.size
    cdef double score, new, old, gain = 0, size = self.hull.scale * self.hull.scale
    for i in range(self.hull.length + self.base.scope.extra_size):
        if i < self.hull.length:
            score, new, old = self.scratch.shifted[i], values_of(self, count)[i], values_of(self, 0)[i]
        else:
            score = self.base.scope.extra[i - self.hull.length]
            new, old = extra_values_of(self, count)[i - self.hull.length], self.extra_values[i - self.hull.length]
        if new != old:
            gain, size = gain + score * (new - old), size + fabs(score * (new - old))
    if gain < -WORSE * size:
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


# Give the face the parts that some vertex has, and `hull` the vertices over those.
cdef int add_values_to_face(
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
