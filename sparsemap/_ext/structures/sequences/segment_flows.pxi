"""SparseMAP over a lone segmentation, in time linear in its length.

The active set is fastest while the face is small. Past that, segmentations are paths in a network, and the
interior-point method of flows.pyx solves the problem on a few of its arcs. Viterbi's algorithm then finds the arcs that
are missing, or proves the optimum. Should that fail, the active set takes over again.
"""

cdef double MAX_ENVELOPE = 2**27  # a Cholesky factor of that many entries fills 1 GB


cdef struct Segmenter:
    Projector base
    Projector* active_set  # NULL if the network holds the answer
    Trellis past  # under the gradient
    double* gradient
    Network network


cdef int run_active_set(Segmenter* self, const double* scores, double* marginals, long long limit) except -1 nogil:
    cdef Projector* base = &self.base
    if self.active_set == NULL:
        self.active_set = &new_active_set(base.scope, base.space, base.weights).base
    cdef Projector* solver = self.active_set
    solver.tolerance, solver.limit, solver.map_only, solver.alone = base.tolerance, limit, base.map_only, base.alone
    cdef int status = solver.project(solver, scores, marginals)
    base.iterations, base.gap = base.iterations + solver.iterations, solver.gap
    return status


cdef void decode_at(Segmenter* self, const double* scores, const double* flows) noexcept nogil:
    """Fill the trellis under the gradient at these flows."""
    cdef const Arc* arcs = self.network.arcs
    cdef Py_ssize_t i
    for i in range(self.network.n_arcs):
        if arcs[i].part >= 0:
            self.gradient[arcs[i].part] = scores[arcs[i].part] - arcs[i].weight * flows[i]
    fill_trellis(&self.past)


cdef int renew_network(Segmenter* self, const double* scores, double urgent, int age) except -1 nogil:
    """After `decode_at`. Returns 0, and keeps the network, if it has every arc with less regret than `urgent`."""
    cdef Workspace* space = self.base.space
    cdef Arena mark = space.temp
    cdef Network* network = &self.network
    cdef Py_ssize_t i, used = 0, n = self.past.n, k = self.past.k
    cdef Lister lister = Lister(
        self.past, self.past, scores, self.base.weights, network, 0, urgent, 0, &space.temp, NULL, 0, 0
    )
    for i in range(network.n_arcs):
        used += network.arcs[i].part >= 0 and seems_in_use(network, i)
    find_futures(&self.past, &lister.future, &space.temp)
    list_network(
        &lister, tuning.LATER_SEGMENT_REGRET if age else tuning.FIRST_SEGMENT_REGRET,
        tuning.SEGMENTS_PER_POSITION * n + tuning.SEGMENTS_PER_USED * used, age > tuning.FORGETFUL_NETWORKS,
    )
    spend(space, 10.0 * n * k * (k + self.past.widths))
    if lister.missing:
        for i in range(network.n_arcs):
            if network.arcs[i].part >= 0:
                self.gradient[network.arcs[i].part] = scores[network.arcs[i].part]
        self.base.iterations += network.steps
        open_network(
            network, <Arc*>enlarged(&space.item, lister.arcs, lister.count * sizeof(Arc), lister.count * sizeof(Arc)),
            lister.count, node_at(&self.past, n, 0, False) + 1, space,
        )
    space.temp = mark
    return lister.missing


cdef double trellis_rounding(const Trellis* past) noexcept nogil:
    cdef double size = 0
    cdef Py_ssize_t b
    for b in range(1, past.n + 1):
        size = max(size, largest_size(past.ended + b * past.k, past.k))
    return tolerances.PATH_TIE + 8 * tolerances.SUM_ROUNDING * size


cdef bint is_optimal(Segmenter* self, double tie) noexcept nogil:
    """Whether each arc of the exact flow lies on a best path. The gap is the mean regret of the flow's paths."""
    cdef double regret, worst = 0
    cdef Py_ssize_t i
    self.base.gap = 0
    for i in range(self.network.n_arcs):
        if self.network.exact[i]:
            regret = max(-reduced_arc(&self.past, self.network.arcs[i].part, self.gradient), 0.0)
            worst, self.base.gap = max(worst, regret), self.base.gap + regret * self.network.exact[i]
    return worst <= tie


cdef int solve_as_flow(Segmenter* self, const double* scores) except -1 nogil:
    """A network is solved roughly until it seems to lack nothing, and then more and more precisely."""
    cdef Workspace* space = self.base.space
    cdef Network* network = &self.network
    cdef size_t size = self.past.n * self.past.widths * self.past.k * sizeof(double)
    cdef double tie, target = tuning.ROUGH_FLOW
    cdef int age = 1
    self.past.scores = self.gradient = <double*>enlarged(&space.item, scores, size, size)
    fill_trellis(&self.past)
    if best_total(&self.past) == -INFINITY:
        return INFEASIBLE
    renew_network(self, scores, trellis_rounding(&self.past), 0)
    while age < tuning.MOST_NETWORKS and 0 < network.envelope <= MAX_ENVELOPE and target > tolerances.FINEST_INTERIOR:
        if not approach(network, target, space):
            break
        if target == tuning.ROUGH_FLOW:
            decode_at(self, scores, network.flows)
            if renew_network(self, scores, tuning.URGENT_REGRET, age):
                age += 1
                continue
        elif polish(network, space):
            decode_at(self, scores, network.exact)
            tie = trellis_rounding(&self.past)
            if renew_network(self, scores, tie, age):
                age, target = age + 1, tuning.ROUGH_FLOW
            elif is_optimal(self, tie):
                self.base.iterations += network.steps
                return SOLVED
        target *= tuning.FLOW_REFINEMENT
    return STOPPED


cdef int project_segments(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef Segmenter* self = <Segmenter*>base
    cdef Py_ssize_t i
    cdef int status
    base.iterations = 0
    # A graph asks many times, which suits the active set. Only that has a mixture to show when it stops early.
    if not base.alone or base.map_only or base.limit >= 0:
        return run_active_set(self, scores, marginals, base.limit)
    if self.past.n <= tuning.SHORT_SEGMENTATION:
        status = run_active_set(self, scores, marginals, tuning.SEGMENT_TRIAL)
        if status == STOPPED and base.gap < tuning.SEGMENT_GAP * self.past.n:
            status = run_active_set(self, scores, marginals, tuning.SEGMENT_STEPS)
        if status != STOPPED:
            return status
    status = solve_as_flow(self, scores)
    if status != SOLVED:
        return run_active_set(self, scores, marginals, -1)
    self.active_set = NULL
    fill(marginals, self.past.n * self.past.widths * self.past.k, 0)
    for i in range(self.network.n_arcs):
        if self.network.arcs[i].part >= 0:
            marginals[self.network.arcs[i].part] = self.network.exact[i]
    return SOLVED


cdef int add_segments_face(Projector* base, Face* face, const int* positions, int* slots) except -1 nogil:
    """Only graphs ask for this."""
    cdef Projector* solver = (<Segmenter*>base).active_set
    return solver.add_face(solver, face, positions, slots)


cdef int finish_segments(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef Segmenter* self = <Segmenter*>base
    if self.active_set != NULL:
        self.active_set.coupled = base.coupled
        return self.active_set.finish(self.active_set, face, positions, slots, tie)
    cdef int* of_arcs = ints(&base.space.temp, self.network.n_arcs)
    cdef int i, part, variable = face.size
    for i in range(self.network.n_arcs):
        part = self.network.arcs[i].part
        if part < 0:
            part = ~part % base.scope.extra_size
            of_arcs[i] = base.scope.extra_positions[part]
            base.scope.extra_marginals[part] += self.network.exact[i]
        elif self.network.exact[i]:
            of_arcs[i], slots[part], variable = positions[part], variable, variable + 1
    return add_flow_face(&self.network, face, of_arcs, &base.space.temp)


cdef Projector* new_segmenter(Scope* scope, Workspace* space, const double* weights, Trellis past) except NULL nogil:
    cdef Segmenter* self = <Segmenter*>new_projector(sizeof(Segmenter), scope, space, weights)
    self.base.project, self.base.add_face, self.base.finish = project_segments, add_segments_face, finish_segments
    self.past = past
    return &self.base
