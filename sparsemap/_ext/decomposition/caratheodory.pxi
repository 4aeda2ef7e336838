"""Peels structures off the marginals, one at a time. decomposition.pyx explains the method."""


cdef vectorised score_parts(Peeler* self) noexcept nogil:
    cdef const double* tie_breaker = self.tie_breaker
    cdef const double* tight_sum = self.tight_sum
    cdef const double* on = self.on
    cdef double* scores = self.scores
    cdef double strength = 4.0 * self.width + 4
    cdef Py_ssize_t i
    for i in range(self.size):
        scores[i] = tie_breaker[i] + 2 * on[i] + strength * tight_sum[i]
    if self.count == 0:
        for i in range(self.size):
            scores[i] += 2 * self.left[i] if self.likeliest else 1 + noise(i, ~self.seed)


cdef int find_structure(Peeler* self, void* scratch) except -1 nogil:
    """One that meets all tight constraints."""
    cdef size_t places = self.width * sizeof(int)
    if self.count == self.room:
        self.room = 2 * self.count + 32
        self.steps = <Step*>enlarged(self.arena, self.steps, self.count * sizeof(Step), self.room * sizeof(Step))
        self.vertices = <int*>enlarged(self.arena, self.vertices, self.count * places, self.room * places)
    cdef int* vertex = self.vertices + self.count * self.width
    score_parts(self)
    spend(self.program.space, 10.0 * (self.size + self.limits.count))
    if not (<Structure>self.scope.structure).best(&self.scope.shape, self.scores, NULL, vertex, scratch):
        return 0
    if sum_at(self.tight_sum, vertex, self.width) < self.tight_total - 0.5:
        return 0
    switch_to(self, vertex)
    return 1


cdef inline void consider(Step* step, double room, double slack, Kind kind, int index) noexcept nogil:
    if room < step.probability * slack:
        step[0] = Step(max(room, 0.0) / slack, slack, kind, index)


cdef bint take_step(Peeler* self) noexcept nogil:
    """Returns False if the new structure takes all the mass."""
    cdef Step step = Step(self.mass, 1, LIMIT, -1)
    cdef int i
    for i in self.last[:self.width]:
        if i >= 0:
            consider(&step, self.left[i], 1, EMPTY, i)
    if self.has_upper_bounds:
        for i in range(self.size):
            if self.on[i] == 0 and self.tie_breaker[i] > -INFINITY:
                consider(&step, self.mass - self.left[i], 1, FULL, i)
    for i in range(self.limits.count):
        if self.states[i].slack > 0:
            consider(&step, self.states[i].room, self.states[i].slack, LIMIT, i)
    self.steps[self.count] = step
    self.count += 1
    deduct(self, step.probability)
    if step.index >= 0:
        set_tight(self, step.kind, step.index, True)
    return step.index >= 0


cdef int step_back(Peeler* self) except -1 nogil:
    """Find lazy rows that what is left violates, and undo the steps since the first did. Returns 0 if there is none."""
    cdef Program* program = self.program
    cdef double* solution = program.marginals
    cdef Step* step
    cdef int i, known = self.limits.count
    for i in range(program.size):
        self.scores[i] = max(self.left[self.part_of[i]], 0.0) / self.mass
    program.marginals = self.scores
    (<Structure>self.scope.structure).add_violated(program, self.scope, 10 * tolerances.LEAST_TIE / self.mass)
    program.marginals = solution
    import_rows(self)
    for i in range(known, self.limits.count):
        while self.count and self.states[i].room < -tolerances.LEAST_TIE:
            self.count -= 1
            step = self.steps + self.count
            switch_to(self, self.vertices + self.count * self.width)
            deduct(self, -step.probability)
            set_tight(self, step.kind, step.index, False)
    return self.limits.count > known and program.n_culprits == 0


cdef int write_face(Peeler* self, Face* face) except -1 nogil:
    cdef Hull hull
    cdef const Step* step
    cdef const Entry* entry
    cdef const SparseMatrix* limits = &self.limits
    cdef Py_ssize_t j
    memset(&hull, 0, sizeof(Hull))
    hull.factor.size, hull.vertices, hull.width, hull.scale = self.count, self.vertices, self.width, 1
    hull.mixture, hull.ones = doubles(self.arena, self.count), doubles(self.arena, self.count)
    open_face(face, self.arena, self.size, 1)
    for j in range(self.size):
        add_variable(face, 1, max(self.scope.literals[j], -1))
    for j in range(self.count):
        step, hull.mixture[j], hull.ones[j] = self.steps + j, self.steps[j].probability, 1
        reserve(&face.matrix, self.size if step.kind == LIMIT else 1)
        if j == self.count - 1:
            hull.mixture[j] += self.mass
        elif step.kind == LIMIT:
            hull.ones[j] = limits.tags[step.index] / step.slack
            for entry in limits.entries[limits.starts[step.index]:limits.starts[step.index + 1]]:
                append(&face.matrix, entry.index, -entry.coefficient / step.slack)
        else:
            hull.ones[j] = step.kind == FULL
            append(&face.matrix, step.index, -1 if step.kind == FULL else 1)
        close_row(&face.matrix, -1)
    close_cell(face, PEELED, 0).hull = hull
    return 0


cdef int take_steps(Peeler* self, Py_ssize_t calls) except -1 nogil:
    """Returns whether they use up the marginals, within that many oracle calls."""
    cdef void* scratch = take(self.arena, self.scope.shape.scratch)
    cdef Py_ssize_t count
    while calls:
        calls -= 1
        if find_structure(self, scratch):
            if not take_step(self):
                return 1
        elif self.mass < 10 * tolerances.LEAST_TIE or not step_back(self):
            return self.mass < tolerances.SPENT_MASS
        else:
            # What is left may break rows from still earlier on, and all steps from there would be wasted.
            count = self.count
            while step_back(self) and self.count < count:
                count = self.count
    return 0


cdef int serves(Peeler* self, const Face* face, const double* direction, double nudge) except -1 nogil:
    """Whether the structures span the nudge's random direction, with a moderate derivative.

    If so, the nudge is taken back.
    """
    cdef double* unexplained = <double*>memcpy(part_vector(self), direction, self.size * sizeof(double))
    cdef double* changes = doubles(self.arena, self.count)
    cdef double* mixture = face.cells.hull.mixture
    cdef double clipped = 0
    cdef Py_ssize_t i
    weigh_peeled(face, unexplained, changes)
    for i in range(self.size):
        if fabs(unexplained[i]) > tolerances.UNEXPLAINED or fabs(self.left[i]) > 10 * tolerances.SPENT_MASS:
            return 0
    for i in range(self.count):
        if fabs(changes[i]) > tolerances.PROBABILITY_SLOPE + 4 * self.count:
            return 0
        mixture[i] -= nudge * changes[i]
        if mixture[i] <= 0.01 * tolerances.LEAST_TIE:
            clipped, mixture[i] = clipped - min(mixture[i], 0.0), 0
    return clipped <= 10 * tolerances.SPENT_MASS


cdef int peel(Program* program, Face* face, double tie, Listing listing) except -1 nogil:
    cdef Peeler self
    cdef double* random
    cdef double* direction
    cdef double amplification, nudge = tolerances.PEELING_NUDGE
    cdef Py_ssize_t i, calls = 100 + 6 * <Py_ssize_t>face.size
    check_listed(face.size, program.scopes.shape.width)
    random = random_direction(face, program.space, listing.seed + 1, &amplification)
    open_peeler(&self, program)
    direction = part_vector(&self)
    for i in range(face.size):
        direction[self.part_of[program.homes[face.positions[i]]]] = random[i]
    for i in range(tuning.PEELINGS):
        if i:
            open_peeler(&self, program)
        self.seed, self.likeliest = tuning.PEELINGS * listing.seed + i, not listing.random
        start_on_face(&self, max(tie, tolerances.LEAST_TIE), direction, nudge)
        if take_steps(&self, calls):
            write_face(&self, face)
            if serves(&self, face, direction, nudge):
                return 1
        nudge *= 10  # under ties the last structures have only its mass, which may have been lost in rounding
    return 0


# The change in the probabilities for the change x in the marginals, which ends as what they do not explain.
cdef void weigh_peeled(const Face* face, double* x, double* changes) noexcept nogil:
    cdef const Hull* hull = &face.cells.hull
    cdef double mass = 0
    cdef Py_ssize_t j
    for j in range(hull.factor.size):
        changes[j] = hull.ones[j] * mass + row_dot(&face.matrix, j, x)
        mass -= changes[j]
        add_at(x, hull.vertices + j * hull.width, hull.width, -changes[j])


# The transpose, added to x.
cdef void pull_back_peeled(const Face* face, const double* grads, double* x) noexcept nogil:
    cdef const Hull* hull = &face.cells.hull
    cdef double grad, mass = 0
    cdef Py_ssize_t j
    for j in range(hull.factor.size - 1, -1, -1):
        grad = grads[j] - mass - sum_at(x, hull.vertices + j * hull.width, hull.width)
        mass += hull.ones[j] * grad
        add_row_to(&face.matrix, j, grad, x)
