"""Least squares over the circulations of a hypergraph, by conjugate gradients (Hestenes and Stiefel, 1952).

A circulation is built from *swaps*: amounts that the edges out of one node trade among themselves. What that changes in
the nodes below is shared equally among their edges, from the top down. The transpose of this pass gives each edge its
*advantage*: the mean score of the trees below it, less the mean over its node's edges.
"""


cdef struct Passes:
    const Hypergraph* graph
    double* shares  # for each edge, one over the number of its node's edges
    double* movable  # for each edge, 0 if it is its node's only one, and otherwise 1
    double* totals  # for each node, the mean score of its trees
    double* means  # the same without the node's own score


cdef inline void spread_swaps(const Passes* self, const double* swaps, double* flows, double* through) noexcept nogil:
    cdef const Hyperedge* edges = self.graph.edges
    cdef const double* shares = self.shares
    cdef Py_ssize_t e, left, right
    cdef double flow
    fill(through, self.graph.n_nodes, 0)
    for e in range(self.graph.n_edges):
        left, right, flow = edges[e].left, edges[e].right, swaps[e] + shares[e] * through[edges[e].head]
        through[left] += flow
        through[right] += flow
        if flows != NULL:
            flows[e] = flow


cdef inline void add_advantages(const Passes* self, double amount, double* sums, double* target) noexcept nogil:
    """`totals` and `means` both start as the nodes' scores. `sums` is spare."""
    cdef const Hyperedge* edges = self.graph.edges
    cdef const double* shares = self.shares
    cdef const double* movable = self.movable
    cdef double* totals = self.totals
    cdef double* means = self.means
    cdef Py_ssize_t e, node
    cdef double below
    for e in range(self.graph.n_edges - 1, -1, -1):
        below = totals[edges[e].left] + totals[edges[e].right]
        totals[edges[e].head] += shares[e] * below
        sums[e] = below
    for node in range(self.graph.n_nodes):
        means[node] = totals[node] - means[node]
    for e in range(self.graph.n_edges):
        target[e] += amount * movable[e] * (sums[e] - means[edges[e].head])


cdef vectorised find_advantages(const Passes* self, const double* scores, double* sums, double* found) noexcept nogil:
    cdef const Hyperedge* edges = self.graph.edges
    cdef Py_ssize_t e, n_nodes = self.graph.n_nodes, n_edges = self.graph.n_edges
    cdef double* counts = self.means
    fill(counts, n_nodes, 0)
    for e in range(n_edges):
        counts[edges[e].head] += 1
    for e in range(n_edges):
        self.shares[e] = 1 / counts[edges[e].head]
    for e in range(n_edges):
        self.movable[e], found[e] = 1.0 if self.shares[e] < 1 else 0.0, 0
    memcpy(self.totals, scores, n_nodes * sizeof(double))
    memcpy(self.means, scores, n_nodes * sizeof(double))
    add_advantages(self, 1, sums, found)
    # Rounding leaves each node a mean advantage that no step could remove.
    fill(self.means, n_nodes, 0)
    for e in range(n_edges):
        self.means[edges[e].head] += self.shares[e] * found[e]
    for e in range(n_edges):
        found[e] -= self.means[edges[e].head]


cdef struct Descent:
    double* swaps
    double* residual
    double* direction
    double energy  # the residual's squared norm


cdef vectorised take_conjugate_step(const Passes* self, Descent* descent, Circulation* spare) noexcept nogil:
    cdef Py_ssize_t e, node, n_edges = self.graph.n_edges
    cdef const double* weights = self.graph.weights
    cdef double* through = spare.through
    cdef double* totals = self.totals
    cdef double* means = self.means
    cdef double* swaps = descent.swaps
    cdef double* residual = descent.residual
    cdef double* direction = descent.direction
    spread_swaps(self, direction, NULL, through)
    for node in range(self.graph.n_nodes):
        totals[node] = means[node] = weights[node] * through[node]
    cdef double curvature = dot(totals, through, self.graph.n_nodes)
    if not curvature > tolerances.FLAT_SWAP * descent.energy:
        descent.energy = 0
        return
    cdef double length = descent.energy / curvature
    add_advantages(self, -length, spare.flows, residual)
    cdef double energy = dot(residual, residual, n_edges), turn = energy / descent.energy
    for e in range(n_edges):
        swaps[e] += length * direction[e]
        direction[e] = residual[e] + turn * direction[e]
    descent.energy = energy


cdef vectorised spread_solution(const Passes* self, const double* swaps, Circulation* found) noexcept nogil:
    spread_swaps(self, swaps, found.flows, found.through)


cdef int best_circulation(
    const Hypergraph* graph, const double* scores, double share, double noise, Circulation* found, Workspace* space
) except -1 nogil:
    cdef Arena mark = space.temp
    cdef size_t n_edges = graph.n_edges, n_nodes = graph.n_nodes, step
    cdef Passes passes = Passes(
        graph, doubles(&space.temp, n_edges), doubles(&space.temp, n_edges), doubles(&space.temp, n_nodes),
        doubles(&space.temp, n_nodes),
    )
    cdef Descent descent = Descent(
        doubles(&space.temp, n_edges), doubles(&space.temp, n_edges), doubles(&space.temp, n_edges), 0
    )
    find_advantages(&passes, scores, found.flows, found.advantages)
    descent.energy = dot(found.advantages, found.advantages, n_edges)
    cdef double least = noise * noise * dot(passes.movable, passes.movable, n_edges)
    cdef double goal = max(max(share, tolerances.BACKWARD_SYSTEM) ** 2 * descent.energy, least / 4)
    cdef bint moves = descent.energy > least
    if moves:
        fill(descent.swaps, n_edges, 0)
        memcpy(descent.residual, found.advantages, n_edges * sizeof(double))
        memcpy(descent.direction, found.advantages, n_edges * sizeof(double))
        for step in range(tuning.CONJUGATE_STEPS_PER_EDGE * n_edges):
            take_conjugate_step(&passes, &descent, found)
            spend(space, 10.0 * n_edges)
            if not descent.energy > goal:
                break
        spread_solution(&passes, descent.swaps, found)
    space.temp = mark
    return moves


cdef int apply_circulation(const Face* face, Workspace* space, double* x) except -1 nogil:
    if face.n_cells == 0 or face.cells.kind != CIRCULATION:
        return 1
    if face.cells.n_edges == 0:
        with gil:
            raise MemoryError("too many structures tie for the derivative of the marginals; add noise to the scores")
    cdef Arena* arena = &space.temp
    cdef Arena mark = arena[0]
    cdef Py_ssize_t node, _round, n_nodes = face.cells.end, n_edges = face.cells.n_edges
    cdef Hypergraph graph = Hypergraph(n_nodes, n_edges, face.cells.edges, doubles(arena, n_nodes))
    cdef Circulation step = Circulation(doubles(arena, n_edges), doubles(arena, n_nodes), doubles(arena, n_edges))
    cdef double* scores = doubles(arena, n_nodes)
    cdef double top = 0, total = 0
    cdef bint solved = False
    for node in range(n_nodes):
        graph.weights[node], top = 1 / face.softness[node], max(top, fabs(x[node]))
    for node in range(n_nodes):
        scores[node] = x[node] / top if top else x[node]
        total += scores[node] * scores[node]
    # A vector that is not finite gives NaN, as a matrix product would.
    fill(x, n_nodes, 0 * total)
    for _round in range(tuning.CIRCULATION_ROUNDS):
        solved = not best_circulation(&graph, scores, 0, tolerances.BACKWARD_SYSTEM, &step, space)
        if solved:
            break
        for node in range(n_nodes):
            x[node] += top * step.through[node]
            scores[node] -= graph.weights[node] * step.through[node]
    arena[0] = mark
    return solved
