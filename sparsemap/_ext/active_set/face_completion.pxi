"""Finds vertices that span the whole optimal face, with the oracle alone.

A few vertices can mix to the optimum without spanning its face: under ties, and when the optimum is deep inside a
large face. Their Jacobian would be wrong. All optimal vertices tie under the gradient, so a tiny nudge chooses among
them. A nudge orthogonal to the directions known so far yields a new direction, if any exists. Vertices within `tie`
of the best count as optimal.
"""


cdef double nudge_size(const ActiveSet* self, double tie) noexcept nogil:
    """Well above both the tolerance and the oracle's rounding error."""
    return (100 * tie + tolerances.ORACLE_ROUNDING * (fabs(self.high[0]) + self.form.magnitude(self))) * self.hull.scale


cdef vectorised nudge_gradient(
    ActiveSet* self, double nudge, const double* direction, const double* less
) noexcept nogil:
    """The gradient, nudged by direction - weights * less."""
    cdef const double* scores = self.scores
    cdef const double* weights = self.base.weights
    cdef const double* marginals = self.marginals
    cdef double* gradient = self.gradient
    cdef Py_ssize_t i
    for i in range(size_of(self)):
        gradient[i] = (scores[i] - weights[i] * (marginals[i] + nudge * less[i])) + nudge * direction[i]


cdef int finds_optimal_vertex(ActiveSet* self, double tie, int earlier=0) except -1 nogil:
    return call_oracle(self, earlier, False) and candidate_gain(self, earlier) >= -tie


cdef int add_random_vertices(ActiveSet* self, double tie, double* random, double* zeros) except -1 nogil:
    """While many directions are missing, any optimal vertex brings one. Returns whether that still held."""
    cdef int i, found = 0
    cdef double nudge = nudge_size(self, tie)
    fill(zeros, size_of(self), 0)
    for i in range(SEVERAL):
        fill_with_noise(random, size_of(self), ~(self.hull.factor.size + i))
        nudge_gradient(self, nudge, random, zeros)
        found += finds_optimal_vertex(self, tie, found)
    return insert_several(self, found) == SEVERAL


cdef int adds_vertex_along(
    ActiveSet* self, double tie, double nudge, const double* random, const double* along
) except -1 nogil:
    nudge_gradient(self, nudge, random, along)
    cdef double distance = distance_from_hull(self) if finds_optimal_vertex(self, tie) else 0
    if distance > 0:
        insert(self, distance, 0)
    return distance > 0


cdef int add_orthogonal_vertex(ActiveSet* self, double tie, double* random, double* along) except -1 nogil:
    """Returns 0 if the face has no further direction."""
    cdef double nudge = nudge_size(self, tie)
    fill_with_noise(random, size_of(self), self.hull.factor.size)
    (random - 1)[0] = 0
    fill(along - 1, size_of(self) + 1, 0)
    if self.hull.factor.size > 1:
        to_coordinates(&self.hull, random, self.target)
        from_coordinates(&self.hull, self.target, along)
    if adds_vertex_along(self, tie, nudge, random, along):
        return 1
    # Under ties the solution can lie on the rim of the face, and any part of that gives a valid derivative.
    # A list of structures must cover whichever part was chosen, and a factor in a graph its own smallest face.
    return (self.base.listing.wanted or self.base.coupled) and adds_vertex_along(self, tie, -nudge, random, along)


cdef int span_by_vertices(ActiveSet* self, double tie, bint may_switch) except -1 nogil:
    """Add optimal vertices at probability zero. Returns 0, unfinished, if sparse directions look faster."""
    cdef Arena* arena = &self.base.space.temp
    cdef Arena mark = arena[0]
    cdef int count, first = self.hull.factor.size, support = -1, size = size_of(self)
    cdef double* random = doubles(arena, size + 1) + 1
    cdef double* along = doubles(arena, size + 1) + 1
    cdef double cost, other_cost, spent = 0
    cdef bint plentiful = True
    while self.hull.factor.size < MAX_VERTICES:
        count = self.hull.factor.size
        if plentiful and count >= first + 2 and blocks_pay(self):
            plentiful = add_random_vertices(self, tie, random, along)
        elif not add_orthogonal_vertex(self, tie, random, along):
            break
        if support < 0:
            support = list_above(self.marginals, 0, size, 0, ints(arena, size))
        # Estimates, in operations: of one more vertex here, and of all the oracle calls that the other way makes.
        cost, other_cost = count * (0.3 * count + 2.0 * self.hull.width) + 25.0 * size, 25.0 * size * support
        spent += cost * (self.hull.factor.size - count)
        if may_switch and spent > other_cost / 8 and (support - self.hull.width - count) * cost > 2 * other_cost:
            return 0
    arena[0] = mark
    return self.hull.factor.size < MAX_VERTICES


cdef int span(ActiveSet* self, double tie) except -1 nogil:
    if not span_by_vertices(self, tie, False):
        with gil:
            raise MemoryError(f"the solution's face has more than {MAX_VERTICES} dimensions, the active set's limit")
    return 0
