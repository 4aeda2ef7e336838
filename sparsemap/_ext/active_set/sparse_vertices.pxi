"""0/1 vertices, stored as lists of their parts."""


cdef int grow_lists(ActiveSet* self, size_t filled) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef size_t parts = self.hull.width * sizeof(int), extras = self.base.scope.shape.extra_width * sizeof(int)
    # The oracle writes parts and extras in one piece, so the last place has room for both.
    self.hull.vertices = <int*>enlarged(arena, self.hull.vertices, filled * parts, self.capacity * parts + extras)
    self.extras = <int*>enlarged(arena, self.extras, filled * extras, self.capacity * extras)
    return 0


cdef void keep_list(ActiveSet* self, int j) noexcept nogil:
    memcpy(extras_of(self, j), parts_of(self, j + 1), self.base.scope.shape.extra_width * sizeof(int))


cdef void shift_lists(ActiveSet* self, int j, size_t count) noexcept nogil:
    memmove(parts_of(self, j), parts_of(self, j + 1), count * self.hull.width * sizeof(int))
    memmove(extras_of(self, j), extras_of(self, j + 1), count * self.base.scope.shape.extra_width * sizeof(int))


cdef inline void accumulate(const double* scores, const int* parts, int n, double* high, double* low) noexcept nogil:
    cdef double upper = high[0], lower = low[0]
    cdef int part
    for part in parts[:n]:
        add_exactly(scores[part] if part >= 0 else 0, &upper, &lower)
    high[0], low[0] = upper, lower


cdef void score_list(ActiveSet* self, int j) noexcept nogil:
    cdef const Scope* scope = self.base.scope
    self.high[j] = self.low[j] = 0
    accumulate(self.scores, parts_of(self, j), self.hull.width, self.high + j, self.low + j)
    accumulate(scope.extra, extras_of(self, j), scope.shape.extra_width, self.high + j, self.low + j)


cdef double extra_score_of_list(const ActiveSet* self, int j) noexcept nogil:
    cdef double high = 0, low = 0
    accumulate(self.base.scope.extra, extras_of(self, j), self.base.scope.shape.extra_width, &high, &low)
    return high + low


cdef double magnitude_of_list(const ActiveSet* self) noexcept nogil:
    cdef double total = 0
    cdef int part
    for part in parts_of(self, 0)[:self.hull.width]:
        if part >= 0:
            total += fabs(self.scores[part])
    return total


cdef double penalty_slope_of_list(const ActiveSet* self, int j) noexcept nogil:
    cdef double total = 0
    cdef int part
    for part in parts_of(self, j)[:self.hull.width]:
        if part >= 0:
            total += self.base.weights[part] * self.marginals[part]
    return total


cdef double weighted_square(const ActiveSet* self, const double* point) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(size_of(self)):
        total += self.base.weights[i] * point[i] * point[i]
    return total


cdef void overlap_lists(ActiveSet* self) noexcept nogil:
    cdef Py_ssize_t j, width = self.hull.width, count = self.hull.factor.size
    cdef double* marks = self.marks
    cdef int part
    for part in parts_of(self, count)[:width]:
        if part >= 0:
            marks[part] = self.base.weights[part]
    for j in range(count + 1):
        self.target[j] = 1 + sum_at(marks, parts_of(self, j), width)
    for part in parts_of(self, count)[:width]:
        marks[part] = 0


cdef vectorised add_lists(ActiveSet* self) noexcept nogil:
    cdef Py_ssize_t j
    fill(self.marginals - 1, size_of(self) + 1, 0)
    for j in range(self.hull.factor.size):
        add_at(self.marginals, parts_of(self, j), self.hull.width, self.hull.mixture[j])


cdef void mix_lists(ActiveSet* self) noexcept nogil:
    add_lists(self)


cdef void mix_extra_lists(const ActiveSet* self, double sign) noexcept nogil:
    cdef int j, part
    for j in range(self.hull.factor.size):
        for part in extras_of(self, j)[:self.base.scope.shape.extra_width]:
            if part >= 0:
                self.base.scope.extra_marginals[part] += sign * self.hull.mixture[j]


cdef int trust_oracle(const ActiveSet* self) except -1 nogil:
    return 0


cdef inline void renumber_parts(
    Face* face, const int* parts, int n, const double* weights, const int* positions, int* slots, int* out
) noexcept nogil:
    cdef int k, part
    for k in range(n):
        part = parts[k]
        if part >= 0 and slots[part] < 0:
            slots[part] = add_variable(face, 1 if weights == NULL else weights[part], positions[part])
        out[k] = slots[part] if part >= 0 else -1


cdef int renumber_lists(
    const ActiveSet* self, Face* face, Hull* hull, const int* positions, int* slots, bint with_extra
) except -1 nogil:
    cdef const Scope* scope = self.base.scope
    cdef Arena* arena = &self.base.space.temp
    cdef int width = self.hull.width, extra_width = scope.shape.extra_width if with_extra else 0
    cdef int* vertex
    cdef int* extra_slots = NULL
    cdef Py_ssize_t j
    hull.width += extra_width
    hull.vertices = ints(arena, <size_t>hull.factor.size * hull.width)
    if extra_width:
        extra_slots = <int*>memset(ints(arena, scope.extra_size), -1, scope.extra_size * sizeof(int))
    for j in range(hull.factor.size):
        vertex = hull.vertices + j * hull.width
        renumber_parts(face, parts_of(self, j), width, self.base.weights, positions, slots, vertex)
        renumber_parts(face, extras_of(self, j), extra_width, NULL, scope.extra_positions, extra_slots, vertex + width)
    return 0


cdef VertexForm SPARSE = VertexForm(
    binary=True, grow=grow_lists, keep=keep_list, shift_down=shift_lists, score=score_list,
    extra_score=extra_score_of_list, magnitude=magnitude_of_list, penalty_slope=penalty_slope_of_list,
    squared_norm=weighted_square, overlaps=overlap_lists, mix=mix_lists, mix_extra=mix_extra_lists, check=trust_oracle,
    renumber=renumber_lists,
)
