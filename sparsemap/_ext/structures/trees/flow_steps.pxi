"""Improves a flow on the edges that it has, by projected Newton steps.

A step is the best circulation on those edges. Where it would make flows negative, they become zero, and each node
divides its flow in the proportions that are left. So one step can drop any number of edges.
"""


# A flow that a step might lead to.
cdef struct Trial:
    double* amounts
    double* through
    double gain


cdef vectorised try_step(const Flow* self, const Circulation* step, double length, Trial* trial) noexcept nogil:
    cdef const Hyperedge* edges = self.graph.edges
    cdef const double* weights = self.graph.weights
    cdef Py_ssize_t e, node, left, right, n_edges = self.graph.n_edges, n_nodes = self.graph.n_nodes
    cdef double* amounts = trial.amounts
    cdef double* through = trial.through
    cdef double* change = self.regrets  # both are spare until the chart is filled again
    cdef double* weighted = self.values
    cdef double amount
    # A node whose edges all fall to zero may still get flow from above. It then divides that equally.
    for e in range(n_edges):
        amount = self.amounts[e] + length * step.flows[e]
        amounts[e] = amount if amount > tolerances.EMPTY_SPLIT else 1 / tolerances.HUGE
    fill(through, n_nodes, 0)
    for e in range(n_edges):
        through[edges[e].head] += amounts[e]
    for e in range(n_edges):
        amount = amounts[e] / through[edges[e].head]
        amounts[e] = amount if amount > tolerances.EMPTY_SPLIT else 0
    fill(through, n_nodes, 0)
    through[0] = 1
    for e in range(n_edges):
        left, right, amount = edges[e].left, edges[e].right, amounts[e] * through[edges[e].head]
        amounts[e] = amount
        through[left] += amount
        through[right] += amount
    for node in range(n_nodes):
        change[node] = through[node] - self.through[node]
        weighted[node] = weights[node] * change[node]
    for e in range(n_edges):
        self.spare_amounts[e] = amounts[e] - self.amounts[e]
    trial.gain = dot(self.spare_amounts, step.advantages, n_edges) - dot(weighted, change, n_nodes) / 2


cdef vectorised take_whole_step(Flow* self, const Circulation* step, bint* taken) noexcept nogil:
    """If it leaves some flow on every edge."""
    cdef double* amounts = self.amounts
    cdef double* through = self.through
    cdef Py_ssize_t i, emptied = 0
    for i in range(self.graph.n_edges):
        emptied += not amounts[i] + step.flows[i] > tolerances.EMPTY_SPLIT
    taken[0] = emptied == 0
    if taken[0]:
        for i in range(self.graph.n_edges):
            amounts[i] += step.flows[i]
        for i in range(self.graph.n_nodes):
            through[i] += step.through[i]


cdef void keep_edges_in_use(Flow* self, const double* amounts) noexcept nogil:
    cdef Hyperedge* edges = self.graph.edges
    cdef double* kept = self.amounts
    cdef Py_ssize_t e, count = 0
    cdef double amount
    for e in range(self.graph.n_edges):
        amount = amounts[e]
        edges[count], kept[count] = edges[e], amount
        count += amount > 0
    self.graph.n_edges = count


cdef enum Step:
    NO_STEP  # the flow is the best on its edges
    WHOLE_STEP
    PROJECTED_STEP


cdef int step_flow(Flow* self, double share, double rounding) except -1 nogil:
    """Returns a Step. `share` and `rounding` go to `best_circulation`. All edges that are left have flow."""
    cdef Arena* arena = &self.space.temp
    cdef Arena mark = arena[0]
    cdef size_t n_edges = self.graph.n_edges, n_nodes = self.graph.n_nodes
    cdef Circulation step = Circulation(doubles(arena, n_edges), doubles(arena, n_nodes), doubles(arena, n_edges))
    cdef Trial trial = Trial(doubles(arena, n_edges), doubles(arena, n_nodes), 0)
    cdef double length = 1
    cdef bint whole
    set_slopes(self)
    if not best_circulation(&self.graph, self.slopes, share, rounding, &step, self.space):
        keep_edges_in_use(self, self.amounts)
        arena[0] = mark
        return NO_STEP
    take_whole_step(self, &step, &whole)
    if not whole:
        try_step(self, &step, length, &trial)
        # Even a step that loses a little is taken in the end, since it drops the edges that were in its way.
        while trial.gain < -rounding * rounding and length > tuning.SHORTEST_CHART_STEP:
            length *= tuning.FLOW_BACKTRACKING
            try_step(self, &step, length, &trial)
        memcpy(self.through, trial.through, n_nodes * sizeof(double))
        keep_edges_in_use(self, trial.amounts)
    arena[0] = mark
    return WHOLE_STEP if whole else PROJECTED_STEP
