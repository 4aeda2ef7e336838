"""SparseMAP over a tag sequence, in time linear in its length.

One active set is fastest while the face is small. Past that, the chain is cut into windows. For any guess u,
the best path under scores - u plus |u|^2 / 2 bounds the optimum from above, and each round lowers that bound in
two ways. A sweep solves every window exactly, by its own active set, given Viterbi messages from both sides.
Then a Newton step makes the windows agree on the face that they have found; its system is banded, and it is exact
once the face is right. Short windows are cheap, and longer ones take over if those need many rounds.
"""


cdef inline double tie_of(const Chain* self) noexcept nogil:
    """Paths within this of the best count as optimal."""
    return tolerances.PATH_TIE + 2 * self.slack


cdef int predict(Chain* self) except -1 nogil:
    """Set the guess to the optimum on the face of the last sweep."""
    cdef Workspace* space = self.base.space
    cdef Arena mark = space.temp
    cdef Py_ssize_t i, size = self.lattice.n * self.lattice.k
    cdef Face face
    cdef double* x
    open_face(&face, &space.temp, size, self.lattice.n)
    describe_chain(&self.lattice, &face, NULL, ints(&space.temp, size), tie_of(self), False)
    x = face_vector(&face, &space.temp)
    for i in range(face.size):
        x[i] = self.lattice.marginals[face.positions[i]]
    enforce_rows(&face, space, x)
    fill(self.guess, size, 0)
    for i in range(face.size):
        self.guess[face.positions[i]] = max(x[i], 0.0)
    space.temp = mark
    return 0


cdef double coupling_of(const Lattice* lattice) noexcept nogil:
    """How far a tag's best transition stands out, from all others and from the next best.

    Strong transitions carry a change far along the chain, and leave few paths to mix. So they call for longer
    windows, and for more patience with one active set. Both rules are fitted to timings, and change no result.
    """
    cdef Py_ssize_t i, k = lattice.k
    cdef const double* line
    cdef double score, top, total = 0, count = 0, lead = 0
    for i in range(k):
        line = transitions(lattice, 0) + i * k
        top = max(largest(line, k), -tolerances.HUGE)
        lead += min(top - best_other(line, k, position_of(line, k, top)), 4.0)
        for score in line[:k]:
            if score > -INFINITY:
                total, count = total + min(top - score, 4.0), count + 1
    return total / max(count, 1.0) + (lead / k) ** 2


cdef int allocate(Chain* self) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef Lattice* lattice = &self.lattice
    cdef Py_ssize_t size = lattice.n * lattice.k
    lattice.marginals, lattice.arriving = doubles(arena, size), doubles(arena, size)
    lattice.forward, lattice.backward = doubles(arena, size), doubles(arena, size)
    self.unary, self.guess, self.accepted = doubles(arena, size), doubles(arena, size), doubles(arena, size)
    self.transposed, self.weighted = doubles(arena, self.base.scope.extra_size), doubles(arena, size)
    fill(lattice.marginals, size, 0)
    return cut_into_windows(self, <int>(tuning.WINDOW + tuning.WINDOW_PER_COUPLING * coupling_of(lattice)))


cdef void load_scores(Chain* self, const double* scores) noexcept nogil:
    cdef Py_ssize_t t, i, j, n = self.lattice.n, k = self.lattice.k, step = self.lattice.step
    cdef Py_ssize_t n_matrices = n - 1 if step else 1
    cdef double top
    memcpy(self.unary, scores, n * k * sizeof(double))
    for j in range(k):
        self.unary[j] += self.base.scope.extra[j]
        self.unary[(n - 1) * k + j] += self.base.scope.extra[k + j]
    # Messages are added to these, and would lose digits to a large offset.
    for t in range(n):
        top = max(largest(self.unary + t * k, k), -tolerances.HUGE)
        for j in range(k):
            self.unary[t * k + j] -= top
    for t in range(n_matrices):
        for i in range(k):
            for j in range(k):
                self.transposed[t * step + j * k + i] = transitions(&self.lattice, t)[i * k + j]


cdef int project_in_windows(Chain* self, const double* scores) except -1 nogil:
    cdef Projector* base = &self.base
    cdef Py_ssize_t i, size = self.lattice.n * self.lattice.k
    cdef long long limit = base.limit if base.limit >= 0 else 1000
    cdef int idle = 0, rounds = 0
    cdef double bound, lowest = INFINITY, smallest_gap = INFINITY, length = 1
    load_scores(self, scores)
    memcpy(self.guess, self.lattice.marginals, size * sizeof(double))
    pass_backward(self)
    if largest(self.lattice.backward, self.lattice.k) == -INFINITY:
        return INFEASIBLE
    for i in range(self.n_windows):
        forget_messages(self.windows + i)
    while True:
        base.gap = sweep(self, &bound)
        idle += 0.5 * smallest_gap <= base.gap <= tolerances.STUCK_RESIDUAL
        smallest_gap = min(smallest_gap, base.gap)
        if base.gap <= 10 * base.tolerance or idle > 5:
            return SOLVED
        if base.iterations >= limit:
            return STOPPED
        base.iterations += 1
        if bound <= lowest + tolerances.SUM_ROUNDING * self.magnitude or length == 0:
            lowest, length = bound, 1
            memcpy(self.accepted, self.lattice.marginals, size * sizeof(double))
            predict(self)
        else:
            length = 0.3 * length if length > 0.1 else 0
            for i in range(size):
                self.guess[i] = self.accepted[i] + (0.3 if length else 0) * (self.guess[i] - self.accepted[i])
        rounds += 1
        if rounds > tuning.WINDOW_ROUNDS + self.width // 2:
            cut_into_windows(self, 3 * self.width + 1)
            rounds = 0
        pass_backward(self)
        spend(base.space, 100.0 * size)


cdef int project_whole(Chain* self, const double* scores, double* marginals, int most) except -1 nogil:
    cdef Projector* base = &self.base
    self.whole.tolerance = base.tolerance
    self.whole.limit = (most if base.limit < 0 else min(base.limit, most)) - base.iterations
    cdef int status = self.whole.project(self.whole, scores, marginals)
    base.iterations, base.gap = base.iterations + self.whole.iterations, self.whole.gap
    return status


cdef bint is_nearly_solved(const Chain* self) noexcept nogil:
    return self.base.gap < tuning.CHAIN_GAP + tuning.CHAIN_GAP_PER_COUPLING * coupling_of(&self.lattice)


cdef int project_chain(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef Chain* self = <Chain*>base
    cdef size_t size = self.lattice.n * self.lattice.k * sizeof(double)
    cdef int status
    base.iterations = 0
    if self.whole != NULL:
        status = project_whole(self, scores, marginals, tuning.CHAIN_TRIAL)
        if status == STOPPED and is_nearly_solved(self):
            status = project_whole(self, scores, marginals, tuning.CHAIN_STEPS)
        if status != STOPPED or base.iterations == base.limit:
            return status
        allocate(self)
        memcpy(self.lattice.marginals, marginals, size)
        self.whole = NULL
    status = project_in_windows(self, scores)
    memcpy(marginals, self.lattice.marginals, size)
    return status


cdef int add_chain_face(Projector* base, Face* face, const int* positions, int* slots) except -1 nogil:
    cdef Chain* self = <Chain*>base
    if self.whole != NULL:
        return self.whole.add_face(self.whole, face, positions, slots)
    return describe_chain(&self.lattice, face, positions, slots, tie_of(self), False)


cdef int mark_flows(Chain* self, double least) except -1 nogil:
    """Note the transitions that the windows use, and forget the mass of the tags that they do not."""
    cdef Lattice* lattice = &self.lattice
    cdef Py_ssize_t j, t, before, after, k = lattice.k, span = (k + 63) // 64, size = lattice.n * k
    cdef const Window* window
    cdef const int* path
    cdef double* masses = doubles(&self.base.space.item, size)
    cdef size_t room = size * span * sizeof(Bits)
    lattice.flows = <Bits*>memset(take(&self.base.space.item, room), 0, room)
    fill(masses, size, 0)
    for window in self.windows[:self.n_windows]:
        for j in range(window.solver.hull.factor.size):
            if window.solver.hull.mixture[j] > least:
                path = parts_of(window.solver, j)
                for t in range(window.last - window.first):
                    before, after = window.first * k + path[t], window.first * k + path[t + 1]
                    lattice.flows[after * span + before % k // 64] |= <Bits>1 << (before % k % 64)
                    masses[before], masses[after] = lattice.marginals[before], lattice.marginals[after]
    lattice.marginals = masses
    return 0


cdef int finish_chain(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef Chain* self = <Chain*>base
    cdef double* extra = base.scope.extra_marginals
    cdef Py_ssize_t j, part, k = self.lattice.k
    cdef const Window* window
    if self.whole != NULL:
        self.whole.coupled = base.coupled
        return self.whole.finish(self.whole, face, positions, slots, tie)
    for j in range(k):
        extra[j] += self.lattice.marginals[j]
        extra[k + j] += self.lattice.marginals[(self.lattice.n - 1) * k + j]
    for window in self.windows[:self.n_windows]:
        for j in range(window.solver.hull.factor.size):
            for part in extras_of(window.solver, j)[:window.scope.shape.extra_width]:
                extra[2 * k + window.first * self.lattice.step + part] += window.solver.hull.mixture[j]
    if base.coupled:
        mark_flows(self, tie)
    return describe_chain(&self.lattice, face, positions, slots, tie + 2 * self.slack, True)


# A projector for a sequence of two or more positions, whose cost is linear in the length.
# `step` is the distance between its transition matrices.
cdef Projector* new_chain(Scope* scope, Workspace* space, const double* weights, Py_ssize_t step) except NULL nogil:
    cdef Chain* self = <Chain*>new_projector(sizeof(Chain), scope, space, weights)
    self.base.project, self.base.add_face, self.base.finish = project_chain, add_chain_face, finish_chain
    self.step = step
    self.lattice = Lattice(scope, scope.shape.rows, scope.shape.cols, step, weights, NULL, NULL, NULL, NULL, NULL)
    if scope.shape.rows <= tuning.SHORT_CHAIN:
        self.whole = &new_active_set(scope, space, weights).base
    else:
        allocate(self)
    return &self.base
