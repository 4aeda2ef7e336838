"""Finds the whole optimal face.

All optimal vertices tie under the shifted scores, so a tiny nudge chooses among them. A nudge orthogonal to
the directions known so far yields a new direction, if any exists.
"""

# A few vertices can mix to the optimum without spanning its face: under ties, and when the optimum is deep
# inside a large face. Their Jacobian would be wrong, so the face is completed, with the oracle alone.
# Vertices within `tie` of the best count as optimal.


cdef int MAX_CHANGES = 6  # on average; the rows of more distant neighbours are too ill-conditioned
cdef int MAX_MISSING = 3  # directions that the neighbours may miss; each costs a linear solve


cdef double nudge_size(const ActiveSet* self, double tie) noexcept nogil:
    """Well above both the tolerance and the oracle's rounding error."""
    cdef double nudge = 100 * tie + 1e-13 * fabs(self.high[0])
    cdef int part
    for part in parts_of(self, 0)[:self.hull.width]:
        if part >= 0:
            nudge += 1e-13 * fabs(self.scores[part])
    for part in range(self.hull.length):
        nudge += 1e-13 * fabs(self.scores[part]) / self.hull.scale if self.hull.values[part] != 0 else 0
    return nudge * self.hull.scale


cdef vectorised shift_scores(ActiveSet* self, double nudge, const double* direction, const double* less) noexcept nogil:
    """The shifted scores, nudged by direction - weights * less."""
    cdef const double* scores = self.scores
    cdef const double* weights = self.base.weights
    cdef const double* marginals = self.scratch.marginals
    cdef double* shifted = self.scratch.shifted
    cdef Py_ssize_t i
    for i in range(size_of(self)):
        shifted[i] = (scores[i] - weights[i] * (marginals[i] + nudge * less[i])) + nudge * direction[i]


cdef int finds_optimal_vertex(ActiveSet* self, double tie, int earlier=0) except -1 nogil:
    cdef int place = self.hull.factor.size + earlier
    return call_oracle(self, earlier, False) and reduced_score(self, place) - reduced_score(self, 0) >= -tie


cdef int add_random_vertices(ActiveSet* self, double tie, double* random, double* zeros) except -1 nogil:
    """While many directions are missing, any optimal vertex brings one. Returns whether that still held."""
    cdef int i, found = 0
    cdef double nudge = nudge_size(self, tie)
    fill(zeros, size_of(self), 0)
    for i in range(SEVERAL):
        fill_with_noise(random, size_of(self), ~(self.hull.factor.size + i))
        shift_scores(self, nudge, random, zeros)
        found += finds_optimal_vertex(self, tie, found)
    return insert_several(self, found) == SEVERAL


cdef int add_orthogonal_vertex(ActiveSet* self, double tie, double* random, double* along) except -1 nogil:
    """Returns 0 if the face has no further direction."""
    cdef double distance, nudge = nudge_size(self, tie)
    cdef int _way
    fill_with_noise(random, size_of(self), self.hull.factor.size)
    (random - 1)[0] = 0
    fill(along - 1, size_of(self) + 1, 0)
    if self.hull.factor.size > 1:
        to_coordinates(&self.hull, random, self.target)
        from_coordinates(&self.hull, self.target, along)
    # Under ties the solution can lie on the rim of the face, and any part of that gives a valid derivative.
    # A list of structures must cover whichever part was chosen, and a factor in a graph its own smallest face.
    for _way in range(2 if self.base.listing.wanted or self.base.coupled else 1):
        shift_scores(self, nudge, random, along)
        distance, nudge = distance_from_hull(self) if finds_optimal_vertex(self, tie) else 0, -nudge
        if distance > 0:
            insert(self, distance, 0)
            return 1
    return 0


cdef int span_by_vertices(ActiveSet* self, double tie, bint may_switch) except -1 nogil:
    """Add optimal vertices at probability zero. Returns 0, unfinished, if neighbours look faster."""
    cdef Arena* arena = &self.base.space.temp
    cdef Arena mark = arena[0]
    cdef int count, first = self.hull.factor.size, support = -1, size = size_of(self)
    cdef double* random = doubles(arena, size + 1) + 1
    cdef double* along = doubles(arena, size + 1) + 1
    cdef double cost, other_cost, spent = 0
    cdef bint plentiful = True
    while self.hull.factor.size < MAX_VERTICES:
        count = self.hull.factor.size
        if plentiful and count >= first + 2 and bursts_pay(self):
            plentiful = add_random_vertices(self, tie, random, along)
        elif not add_orthogonal_vertex(self, tie, random, along):
            break
        if support < 0:
            support = list_above(self.scratch.marginals, 0, size, 0, ints(arena, size))
        # Estimates, in operations: of one more vertex here, and of all the oracle calls that the other way makes.
        cost, other_cost = count * (0.3 * count + 2.0 * self.hull.width) + 25.0 * size, 25.0 * size * support
        spent += cost * (self.hull.factor.size - count)
        if may_switch and spent > other_cost / 8 and (support - self.hull.width - count) * cost > 2 * other_cost:
            return 0
    arena[0] = mark
    return self.hull.factor.size < MAX_VERTICES


cdef int add_difference(ActiveSet* self, Face* face, int vertex) except -1 nogil:
    """A row for the step from the first vertex to this one. Returns 0 if they are the same."""
    cdef double* marks = self.scratch.marks
    cdef int j, part, width = self.hull.width
    cdef int[2] ends = [vertex, 0]
    reserve(&face.matrix, 2 * width)
    for j in range(2):
        for part in parts_of(self, ends[j])[:width]:
            marks[part] += 1 - 2 * j
    for j in range(2):
        for part in parts_of(self, ends[j])[:width]:
            if part >= 0 and marks[part] != 0:
                append(&face.matrix, part, marks[part])
            marks[part] = 0
    if face.matrix.size == face.matrix.starts[face.matrix.count]:
        return 0
    close_row(&face.matrix, -1)
    return 1


cdef int add_direction(ActiveSet* self, Face* face, double tie) except -1 nogil:
    return finds_optimal_vertex(self, tie) and add_difference(self, face, self.hull.factor.size)


cdef int span_by_neighbours(ActiveSet* self, Face* face, const int* positions, double tie) except -1 nogil:
    """Describe the whole face by sparse directions, in time that is not cubic in its dimension."""
    cdef Arena* arena = &self.base.space.temp
    cdef int i, part, size = size_of(self)
    cdef double* direction = doubles(arena, size)
    cdef double* zeros = doubles(arena, size)
    cdef double* random
    cdef double kept, nudge = nudge_size(self, tie)
    cdef Arena mark
    fill(zeros, size, 0)
    for i in range(size):
        direction[i] = 0.25 * noise(i, 0) - 0.5
        add_variable(face, 1, positions[i])
    close_cell(face, FREE, 0)
    face.spanned = True
    # Flip each part of one vertex in turn, and change as little else as possible.
    for part in parts_of(self, 0)[:self.hull.width]:
        if part >= 0:
            direction[part] += 1
    shift_scores(self, nudge, direction, zeros)
    for i in range(size):
        if 0 < self.scratch.marginals[i] < 1:
            kept = self.scratch.shifted[i]
            self.scratch.shifted[i] -= nudge * 2 * self.hull.width * (1 if direction[i] > 0 else -1)
            add_direction(self, face, tie)
            self.scratch.shifted[i] = kept
            if face.matrix.size > 200 + MAX_CHANGES * face.matrix.count:
                return 0
    # Two flips can lead to the same neighbour. Vertices from all over the face make up for that.
    for i in range(1, min(self.hull.factor.size, 2 * self.hull.width)):
        add_difference(self, face, i)
    mark = arena[0]
    for i in range(MAX_MISSING + 1):
        random = face_vector(face, arena)
        fill_with_noise(random, size, i + 1)
        enforce_rows(face, self.base.space, random)
        shift_scores(self, nudge, random, zeros)
        if not add_direction(self, face, tie) or fabs(row_dot(&face.matrix, face.matrix.count - 1, random)) < 1e-8:
            return 1
        arena[0] = mark
    return 0


# Returns 1 if it has described the face itself, and 0 if it has added vertices, at probability zero, to the hull.
cdef int span(ActiveSet* self, Face* face, const int* positions, double tie) except -1 nogil:
    cdef bint may_switch = self.base.alone and not self.base.listing.wanted and not self.base.coupled
    may_switch &= self.base.scope.shape.extra_width == 0 and self.hull.length == 0
    if span_by_vertices(self, tie, may_switch):
        return 0
    if may_switch and span_by_neighbours(self, face, positions, tie):
        return 1
    if may_switch:
        clear_face(face)
    if span_by_vertices(self, tie, False):
        return 0
    with gil:
        raise MemoryError(f"the solution's face has more than {MAX_VERTICES} dimensions, the active set's limit")
