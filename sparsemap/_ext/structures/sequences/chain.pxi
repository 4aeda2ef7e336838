"""SparseMAP over a tag sequence, in time linear in its length.

A mixture of sequences is a flow through the tags. Its dual gives each tag a *potential* on either side, and the best
potentials of the tags without mass are Viterbi messages. Each round lowers the dual objective in two ways.

A *sweep* solves each step from one position to the next exactly, given the potentials of its two neighbours. That is a
small transport problem, whose transitions with mass form a forest. Neighbouring steps may then disagree about the
position between them. Newton's method shifts the trees so that they agree, which is exact once the forests are right.
A step is solved again only if something that it depends on has changed, so the work follows the doubt in the scores.

chain_step.pxi and chain_forest.pxi solve a step, and chain_newton.pxi shifts the trees. chain_trial.pxi has the active
set's turn. chain_face.pxi reads the face for a derivative, and chain_mixture.pxi lists the sequences.
"""


cdef inline void load_scores(Chain* self, const double* scores) noexcept nogil:
    cdef Py_ssize_t t, j, n = self.n, k = self.k, width = self.width
    cdef const double* ends = self.base.scope.extra
    cdef const Step* step
    cdef Node* node
    cdef double* line
    cdef double top
    for t in range(n):
        # Messages are added to these, and would lose digits to a large offset.
        line, top = self.unary + t * width, max(largest(scores + t * k, k), -tolerances.HUGE)
        store(line + width - 4, splat(-INFINITY))
        for j in range(k):
            line[j] = scores[t * k + j] - top
    for j in range(k):
        self.unary[j] += ends[j]
        self.unary[(n - 1) * width + j] += ends[k + j]
    for step in self.steps[:n - 1]:
        for node in step.nodes[:step.size]:
            node.offset = offset_under(self, step, node.index, node.parent)


cdef inline bint guess_messages(Chain* self) noexcept nogil:
    """Viterbi messages from the right, under a guess of the marginals. Returns False if all sequences are forbidden.

    The guess is the last solution, or else each position's own sparsemax.
    """
    cdef Py_ssize_t t, j, width = self.width
    cdef bint resumed = self.steps.size > 0
    cdef double* scores
    cdef double* masses
    cdef double top, threshold
    fill_tags(self.message, width, 0)
    for t in range(self.n - 1, -1, -1):
        scores, masses = self.steps[t - 1].scores + width if t else self.sums, marginals_at(self, t) - width
        add_tags(self.unary + t * width, self.message, 0, width, scores)
        top = largest(scores, width)
        if top == -INFINITY:
            return False
        shift_tags(scores, -top, width, self.reduced)
        if resumed:
            for j in range(self.k):
                self.reduced[j] -= self.base.weights[t * self.k + j] * masses[width + j]
        else:
            threshold = sparsemax_threshold(self.reduced, width)
            for j in range(0, width, 4):
                store(masses + j, larger(minus(load(self.reduced + j), splat(threshold)), splat(0)))
                store(self.reduced + j, minus(load(self.reduced + j), load(masses + j)))
        if t:
            self.steps[t - 1].stale = True
            send(self, self.steps + t - 1, self.reduced, True)
    copy_tags(self.unary, width, self.steps.scores)
    return True


cdef inline double sparsemax_threshold(const double* scores, Py_ssize_t width) noexcept nogil:
    """Roughly, for scores whose best is zero, by a few steps of Michelot (1986)."""
    cdef double excess, threshold = -1
    cdef Lanes total, count, above
    cdef Py_ssize_t j
    cdef int _turn
    for _turn in range(tuning.THRESHOLD_STEPS):
        total = count = splat(0)
        for j in range(0, width, 4):
            above = minus(load(scores + j), splat(threshold))
            total, count = plus(total, larger(above, splat(0))), plus(count, if_above(above, splat(0), splat(1)))
        excess = lane_sum(total) - 1
        threshold += excess / max(lane_sum(count), 1.0)
        if excess < tuning.THRESHOLD_EXCESS:
            break
    return threshold


cdef inline void renew_messages(Chain* self) noexcept nogil:
    """Give each stale step the potentials of the next one, and Viterbi messages for the other tags."""
    cdef Py_ssize_t t, j, width = self.width
    cdef Lanes unused, ahead
    cdef Step* step
    for t in range(self.n - 2, 0, -1):
        step = self.steps + t
        if not (step - 1).stale:
            continue
        for j in range(width, 2 * width, 4):
            unused = minus(load(step.scores + j), splat(step.thresholds[1]))
            store(self.reduced + j, where_positive(load(step.masses + width + j), load(step.potentials + j), unused))
        send(self, step, self.reduced + width, True)
        for j in range(0, width, 4):
            ahead = minus(splat(0), load(step.potentials + j))
            ahead = where_positive(load(step.masses + j), ahead, load(self.message + j))
            store(step.scores - width + j, plus(load(self.unary + t * width + j), ahead))
        (step - 1).thresholds[1] = step.thresholds[0]


cdef inline void compare_steps(Chain* self, Step* step) noexcept nogil:
    """Set its disagreement with the next step, which is zero if it is within the tolerance."""
    cdef Py_ssize_t j, width = self.width
    cdef Lanes excess = splat(0)
    cdef double total, rounding = min(step.size * (step.rounding + (step + 1).rounding), tolerances.HARMLESS_MOVE)
    for j in range(width, 2 * width, 4):
        excess = plus(excess, larger(minus(load(step.masses + j), load(step.masses + width + j)), splat(0)))
    total = step.tolerated[0] = lane_sum(excess)
    step.disagreement = total if total > self.base.tolerance + rounding else 0


cdef inline int sweep(Chain* self, double* bound) except -1 nogil:
    """Solve the stale steps from left to right. Sets the gap and the dual objective. Returns 0 if a step fails."""
    cdef Step* step
    cdef bint solved, follows_solved = False
    cdef Py_ssize_t t
    bound[0], self.base.gap, self.changed = 0, 0, False
    for t in range(self.n - 1):
        step = self.steps + t
        solved, step.stale = step.stale, False
        if solved and not solve_step(self, t):
            bound[0] = INFINITY
            break
        if t and (solved or follows_solved):
            compare_steps(self, step - 1)
            self.base.gap = max(self.base.gap, (step - 1).disagreement)
        bound[0], follows_solved = bound[0] + step.bound, solved
    if not isfinite(bound[0]):
        self.base.gap = INFINITY
    return self.base.gap < INFINITY


cdef inline int run_rounds(Chain* self, const double* scores) except -1 nogil:
    cdef Projector* base = &self.base
    cdef long long limit = tuning.CHAIN_ROUNDS + tuning.CHAIN_ROUNDS_PER_POSITION * <long long>self.n
    cdef double bound, last_bound = INFINITY, smallest_gap = INFINITY, length = 1, longest = 1
    cdef int idle = 0
    if base.limit >= 0:
        limit = base.limit
    load_scores(self, scores)
    if not guess_messages(self):
        return INFEASIBLE
    while sweep(self, &bound):
        idle += 0.5 * smallest_gap <= base.gap <= tolerances.STUCK_RESIDUAL
        smallest_gap = min(smallest_gap, base.gap)
        if base.gap == 0 or idle > tolerances.STUCK_RESIDUAL_STEPS:
            return SOLVED
        if base.iterations >= limit:
            break
        base.iterations += 1
        # Whole steps can cycle between forests, which shows as a rise in the objective.
        if bound > last_bound + tolerances.ORACLE_ROUNDING * (self.n + fabs(bound)):
            length *= tuning.CHAIN_DAMPING
            longest = max(tuning.CHAIN_CAUTION * longest, tuning.SHORTEST_CHAIN_STEP)
        else:
            length = min((2 if longest > tuning.WARY_CHAIN_STEP else tuning.WARY_CHAIN_GROWTH) * length, longest)
        last_bound = bound
        # A short step near the end would make so little progress that the rest passed for rounding error.
        take_newton_step(self, length if self.changed and base.gap > tolerances.STUCK_RESIDUAL else 1)
        renew_messages(self)
    return STOPPED


ctypedef int (*Unchecked)(Chain* self, const double* scores) noexcept nogil


cdef vectorised run_with_vectors(Chain* self, const double* scores, int* status) noexcept nogil:
    """A vectorised function cannot raise, so the caller must pass on a status of -1."""
    status[0] = (<Unchecked>run_rounds)(self, scores)


cdef int project_chain(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef Chain* self = <Chain*>base
    cdef const Step* step
    cdef Py_ssize_t t
    cdef int status
    base.iterations = 0
    # The caller may have rescaled the transitions since the last call.
    for t in range(self.n - 1 if self.stride else 1):
        load_transitions(base.scope.extra + 2 * self.k + t * self.stride, self.k, self.width, self.transitions + t)
    if self.steps == NULL:
        if self.coupling > tuning.WEAK_COUPLING and not base.listing.wanted:
            status = try_active_set(self, scores, marginals)
            if status != STOPPED or base.iterations == base.limit:
                return status
        self.active_set = NULL
        open_steps(self)
    if self.active_set == NULL:
        run_with_vectors(self, scores, &status)
        if status == -1 or status == INFEASIBLE:
            return status
        if status == SOLVED or (base.iterations == base.limit and base.gap < INFINITY):
            for t in range(self.n):
                memcpy(marginals + t * self.k, marginals_at(self, t), self.k * sizeof(double))
            for step in self.steps[:self.n - 1]:
                base.gap = max(base.gap, step.tolerated[0], step.tolerated[1])
            return status
    return continue_active_set(self, scores, marginals, -1)


cdef int add_chain_face(Projector* base, Face* face, const int* positions, int* slots) except -1 nogil:
    cdef Chain* self = <Chain*>base
    if self.active_set != NULL:
        return self.active_set.add_face(self.active_set, face, positions, slots)
    return describe_chain(self, face, positions, slots, tolerances.PATH_TIE, False)


cdef void add_extra_marginals(const Chain* self) noexcept nogil:
    cdef double* extra = self.base.scope.extra_marginals
    cdef Py_ssize_t t, j, k = self.k
    cdef const Step* step
    cdef const Node* node
    for j in range(k):
        extra[j] += marginals_at(self, 0)[j]
        extra[k + j] += marginals_at(self, self.n - 1)[j]
    for t in range(self.n - 1):
        step = self.steps + t
        for node in step.nodes[:step.size]:
            if node.parent >= 0:
                j = cell_between(self, node.index, step.nodes[node.parent].index, k)
                extra[2 * k + t * self.stride + j] += node.flow


cdef int finish_chain(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef Chain* self = <Chain*>base
    if self.active_set != NULL:
        self.active_set.coupled = base.coupled
        return self.active_set.finish(self.active_set, face, positions, slots, tie)
    add_extra_marginals(self)
    return describe_chain(self, face, positions, slots, tie, True)


# A projector for a sequence of two or more positions. `stride` is the distance between its transition matrices.
cdef Projector* new_chain(Scope* scope, Workspace* space, const double* weights, Py_ssize_t stride) except NULL nogil:
    cdef Chain* self = <Chain*>new_projector(sizeof(Chain), scope, space, weights)
    self.base.project, self.base.add_face, self.base.finish = project_chain, add_chain_face, finish_chain
    self.n, self.k, self.stride = scope.shape.rows, scope.shape.cols, stride
    self.width = (self.k + 3) // 4 * 4
    self.coupling = coupling_of(self) if self.n <= tuning.SHORT_CHAIN else 0
    self.reduced, self.sums = doubles(&space.item, 2 * self.width), doubles(&space.item, 8 * self.width)
    open_transitions(self)
    return &self.base
