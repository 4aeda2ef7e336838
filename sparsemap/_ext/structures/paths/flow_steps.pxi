"""One Newton step on the support, and its projection on the true flows.

The step is the current in an electrical network, where a penalised arc has a resistance of one. The other arcs have no
curvature, so they get *damping*: a resistance that is largest where the flow is smallest, as in an interior-point
method. It falls from step to step.

The projection can undo what a step gains, and two things guard against that. If steps are poor though the damping is
low, the *resolution* falls, which is the scale of the flows that count as nearly zero. Steps then overshoot zero less.
If a step gains nothing, *caution* rises. It holds back the arcs with little or no flow, lets the line search go on, and
in the end gives every detour some flow. So some step succeeds.

Slopes are updated step by step rather than recomputed. So the solves deal in small numbers, however large the scores.
"""


cdef struct Outcome:
    double quality  # what the objective gained, over what the step promised before its projection
    bint is_stationary  # the flow is the best on its own links


cdef struct Step:
    double* moves
    double* trial  # a flow
    double* totals  # two numbers for each node
    double promise
    bint is_feasible  # no flow is negative after the whole step


cdef inline double resistance_of(const Solver* self, const Link* link) noexcept nogil:
    cdef double resistance = 1, floor = tuning.DAMPED_FLOW * self.mean_flow
    if link.part < 0:
        resistance = self.damping + tuning.SLOPE_DAMPING * max(-link.slope, 0.0)
        resistance /= link.flow + floor * self.resolution
    if self.caution and link.flow < floor:
        resistance *= 1 + self.caution * (1 - link.flow / floor)
    return resistance


cdef int find_moves(Solver* self, Step* step) except -1 nogil:
    """Also takes the whole step in the potentials. Returns 0 if the linear system is too large."""
    cdef Link* links = self.support.links
    cdef int i, n_links = self.support.n_links, source = self.support.n_nodes - 1
    cdef Edge* edges = <Edge*>take(&self.base.space.temp, n_links * sizeof(Edge))
    cdef double* rises = step.totals
    cdef double* moves = step.moves
    cdef double amount, slope, move, lowest = 0, promise = 0
    fill(rises, source, 0)
    rises[source], rises[0] = 1, -1
    for i in range(n_links):
        edges[i] = Edge(links[i].tail, links[i].head, resistance_of(self, links + i))
        moves[i] = 1 / edges[i].resistance
        amount = links[i].flow + links[i].slope * moves[i]
        rises[links[i].tail] -= amount
        rises[links[i].head] += amount
    if not solve_laplacian(edges, n_links, rises, source + 1, self.base.space):
        return 0
    for i in range(n_links):
        links[i].slope = slope = links[i].slope + (rises[links[i].tail] - rises[links[i].head])
        moves[i] = move = slope * moves[i]
        lowest, promise = min(lowest, links[i].flow + move), promise + gain_of(links + i, move)
    for i in range(source):
        self.support.nodes[i].value += rises[i] - rises[source]
    step.promise, step.is_feasible = promise, lowest >= -tolerances.LEAST_TIE
    return 1


cdef inline double gain_of(const Link* link, double move) noexcept nogil:
    return move * (link.slope - (0.5 * move if link.part >= 0 else 0))


cdef double try_length(const Solver* self, const Step* step, double length) noexcept nogil:
    """Project the step: cut off what is negative, and let each node share out its inflow as the rest suggests.

    A large flow keeps a part of itself, since cutting it would strand all that leads to it. Returns what the objective
    gains, or -inf if no path is left.
    """
    cdef const Link* links = self.support.links
    cdef int i, n_links = self.support.n_links, source = self.support.n_nodes - 1
    cdef double* trial = step.trial
    cdef double* outflows = step.totals
    cdef double* inflows = outflows + source + 1
    cdef double flow, gain = 0, seed = 0
    cdef double large = INFINITY if step.is_feasible else tuning.LARGE_FLOW * self.mean_flow * self.resolution
    if self.caution > tuning.SEEDING_CAUTION:
        seed = length * self.mean_flow / self.caution
    fill(outflows, 2 * (source + 1), 0)
    outflows[0] = inflows[source] = 1
    for i in range(n_links):
        flow = links[i].flow
        flow = max(flow + length * step.moves[i], tuning.KEPT_FLOW * flow if flow > large else seed if flow == 0 else 0)
        trial[i] = flow = flow if outflows[links[i].head] > 0 else 0
        outflows[links[i].tail] += flow
    if outflows[source] == 0:
        return -INFINITY
    for i in range(n_links - 1, -1, -1):
        trial[i] = flow = inflows[links[i].tail] * (trial[i] / max(outflows[links[i].tail], DBL_MIN))
        inflows[links[i].head] += flow
        gain += gain_of(links + i, flow - links[i].flow)
    return gain


cdef double search(const Solver* self, const Step* step) noexcept nogil:
    """Leave a better flow in `trial`, and return the step's quality; or 0 if none was found."""
    cdef double gain, length = 1
    while length * (1 + self.caution) > tuning.SHORTEST_FLOW_STEP:
        gain = try_length(self, step, length)
        if step.is_feasible and gain > -INFINITY and self.caution <= tuning.SEEDING_CAUTION:
            # Any loss is rounding error.
            return 1
        if gain > 0:
            return gain / max(step.promise, gain)
        length /= 2
    return 0


cdef bint accept(Solver* self, const Step* step) noexcept nogil:
    """Take the trial flow. A link that is left empty stays if the step wanted it. Returns whether all slopes vanish."""
    cdef Link* link
    cdef double flow, residual = 0, total = 0
    cdef int i, used = 0
    for i in range(self.support.n_links):
        link, flow = self.support.links + i, step.trial[i]
        link.slope -= flow - link.flow if link.part >= 0 else 0
        if flow > 0:
            link.flow, residual, total, used = flow, max(residual, fabs(link.slope)), total + flow, used + 1
        elif link.flow + step.moves[i] > tolerances.LEAST_TIE:
            link.flow, residual = 0, INFINITY
        else:
            link.flow = DROPPED
    self.mean_flow = total / used
    return residual <= self.tie


cdef int take_step(Solver* self, double gain, Outcome* outcome) except -1 nogil:
    """Returns 0 if the linear system is too large."""
    cdef const Support* support = &self.support
    cdef Arena* arena = &self.base.space.temp
    cdef Arena mark = arena[0]
    cdef Link* link
    cdef Step step
    step.moves, step.trial = doubles(arena, support.n_links), doubles(arena, support.n_links)
    step.totals = doubles(arena, 2 * <size_t>support.n_nodes)
    self.damping = max(self.damping, tolerances.DAMPING_PER_GAIN * gain, tolerances.LEAST_DAMPING)
    self.base.iterations += 1
    if not find_moves(self, &step):
        return 0
    outcome.quality, outcome.is_stationary = search(self, &step), False
    if outcome.quality < tuning.POOR_STEP and self.damping < tuning.LOW_DAMPING:
        self.resolution = max(tuning.RESOLUTION_RATIO * self.resolution, tuning.FINEST_RESOLUTION)
    if outcome.quality:
        outcome.is_stationary = accept(self, &step)
        self.damping *= tuning.LAST_DAMPING_RATIO if step.is_feasible and gain <= self.tie else tuning.DAMPING_RATIO
        self.caution = self.caution / 4 if self.caution > 1 else 0
    else:
        for link in support.links[:support.n_links]:
            link.flow = link.flow or DROPPED
        self.damping, self.caution = min(10 * self.damping, 1.0), 4 * self.caution + 10
    arena[0] = mark
    return 1
