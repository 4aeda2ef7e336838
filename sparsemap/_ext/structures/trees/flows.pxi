"""Keeps a mixture of trees as a flow through a chart, and adds the splits that would improve it.

A unit of flow enters the top cell. Each cell divides its flow among its splits, and a split passes what it gets to both
of its cells. The flow through a part's cell is its marginal. Only the cells and splits in use are kept, as the nodes
and the edges of a hypergraph.

A split's *regret* is how much less than the best split of its cell it scores, under the objective's gradient. The sum
of flow times regret is the duality gap.
"""


cdef enum:
    MAX_TIED_SPLITS = 1 << 22  # that many fill 50 MB in a saved face


cdef struct Flow:
    Hypergraph graph  # node 0 is the top cell
    Workspace* space
    const double* part_scores
    const double* part_weights
    Run* runs
    int n_runs, n_cells
    # For each cell:
    double* chart
    double* gradient
    int* nodes  # its node, or ~run if it has none yet
    # For each node. Nodes stay when their flow is gone, since only edges cost much.
    int* cells
    int* run_of
    int* parts  # -1 for none
    double* scores
    double* through  # its flow
    double* slopes  # the objective's gradient
    double* values  # in the chart
    double* regrets  # the least among its edges, and infinity if it has none
    # For each edge:
    int room
    double* amounts  # its flow
    Hyperedge* spare_edges
    double* spare_amounts


# What the chart says about the present flow.
cdef struct Regrets:
    double gap
    double worst  # the largest regret of an edge
    double magnitude  # of the nodes' values


cdef int make_room(Flow* self, size_t more) except -1 nogil:
    cdef Arena* arena = &self.space.item
    cdef size_t used = self.graph.n_edges, room = 2 * (used + more)
    if used + more <= <size_t>self.room:
        return 0
    self.graph.edges = <Hyperedge*>enlarged(arena, self.graph.edges, used * sizeof(Hyperedge), room * sizeof(Hyperedge))
    self.amounts = <double*>enlarged(arena, self.amounts, used * sizeof(double), room * sizeof(double))
    self.spare_edges, self.spare_amounts = <Hyperedge*>take(arena, room * sizeof(Hyperedge)), doubles(arena, room)
    self.room = room
    return 0


cdef inline void score_node(Flow* self, Py_ssize_t node) noexcept nogil:
    cdef int part = self.parts[node]
    self.scores[node] = self.part_scores[part] if part >= 0 else 0
    self.graph.weights[node] = self.part_weights[part] if part >= 0 else 0


cdef inline int node_at(Flow* self, int cell) noexcept nogil:
    cdef int node = self.nodes[cell], run = ~node
    if node >= 0:
        return node
    node = self.nodes[cell] = self.graph.n_nodes
    self.graph.n_nodes += 1
    self.cells[node], self.run_of[node] = cell, run
    self.parts[node] = part_in(self.runs + run, cell - self.runs[run].cell)
    self.through[node], self.regrets[node] = 0, INFINITY
    score_node(self, node)
    return node


cdef vectorised forget_nodes(Flow* self) noexcept nogil:
    cdef int run, i
    cdef int* nodes
    for run in range(self.n_runs):
        nodes = self.nodes + self.runs[run].cell
        for i in range(self.runs[run].count):
            nodes[i] = ~run
    self.graph.n_nodes = self.graph.n_edges = 0


cdef int open_flow(Flow* self, ChartOracle oracle, const Shape* shape, Workspace* space) except -1 nogil:
    cdef Arena* arena = &space.item
    cdef size_t most, size = oracle.chart_size(shape)
    cdef const Run* run
    self.space, self.runs = space, <Run*>take(arena, 6 * (shape.width + 1) * sizeof(Run))
    self.n_runs = oracle.list_runs(shape, self.runs)
    for run in self.runs[:self.n_runs]:
        self.n_cells += run.count
    most = self.n_cells
    self.chart, self.gradient, self.nodes = doubles(arena, size), doubles(arena, size), ints(arena, size)
    self.cells, self.run_of, self.parts = ints(arena, most), ints(arena, most), ints(arena, most)
    self.scores, self.graph.weights, self.through = doubles(arena, most), doubles(arena, most), doubles(arena, most)
    self.slopes, self.values, self.regrets = doubles(arena, most), doubles(arena, most), doubles(arena, most)
    memset(self.gradient, 0, size * sizeof(double))
    forget_nodes(self)
    return make_room(self, 8 * shape.width)


cdef void load_scores(Flow* self, const double* scores, const double* weights) noexcept nogil:
    cdef const Run* run
    cdef Py_ssize_t i, part, step
    self.part_scores, self.part_weights = scores, weights
    for run in self.runs[:self.n_runs]:
        part, step = run.part, run.part_step
        if part >= 0:
            for i in range(run.cell, run.cell + run.count):
                self.gradient[i], part, step = scores[part], part + step, step + run.triangular
    for i in range(self.graph.n_nodes):
        score_node(self, i)


cdef vectorised set_slopes(Flow* self) noexcept nogil:
    cdef const double* scores = self.scores
    cdef const double* weights = self.graph.weights
    cdef const double* through = self.through
    cdef double* slopes = self.slopes
    cdef Py_ssize_t node
    for node in range(self.graph.n_nodes):
        slopes[node] = scores[node] - weights[node] * through[node]


cdef void write_gradient(Flow* self) noexcept nogil:
    cdef Py_ssize_t node
    set_slopes(self)
    for node in range(self.graph.n_nodes):
        self.gradient[self.cells[node]] = self.slopes[node]


cdef Regrets measure_regrets(Flow* self) noexcept nogil:
    """From the filled chart. The sums are in the oracle's order, so a best split has a regret of exactly zero."""
    cdef const Hyperedge* edge
    cdef double* values = self.values
    cdef double* regrets = self.regrets
    cdef Regrets found = Regrets(0, 0, 0)
    cdef Py_ssize_t e, node
    cdef double regret
    for node in range(self.graph.n_nodes):
        values[node], regrets[node] = self.chart[self.cells[node]], INFINITY
        found.magnitude = max(found.magnitude, fabs(values[node]))
    for e in range(self.graph.n_edges):
        edge = self.graph.edges + e
        regret = values[edge.head] - ((values[edge.left] + values[edge.right]) + self.slopes[edge.head])
        regrets[edge.head] = min(regrets[edge.head], regret)
        found.gap, found.worst = found.gap + self.amounts[e] * regret, max(found.worst, regret)
    return found


# The nodes that wait for edges.
cdef struct Waiting:
    int* nodes
    int count


cdef inline int reach_cell(Flow* self, int cell, Waiting* waiting) noexcept nogil:
    """Its node, which waits if it has no edges and is not waiting yet."""
    cdef int node = node_at(self, cell)
    waiting.nodes[waiting.count] = node
    waiting.count += self.regrets[node] == INFINITY
    self.regrets[node] = min(self.regrets[node], tolerances.HUGE)
    return node


cdef inline int add_splits(Flow* self, int node, double regret, int most, Waiting* waiting) except -1 nogil:
    """Add edges without flow for the node's first `most` splits whose regret is within that one."""
    cdef const Run* run = self.runs + self.run_of[node]
    cdef const double* chart = self.chart
    cdef Py_ssize_t _split, cell = self.cells[node]
    cdef Py_ssize_t left = run.left + cell - run.cell, right = run.right + cell - run.cell
    cdef Py_ssize_t left_step = run.left_step, right_step = run.right_step
    cdef double own = self.gradient[cell], least = chart[cell] - regret
    cdef Hyperedge* edge
    if self.graph.n_edges + run.n_splits > self.room:
        make_room(self, run.n_splits)
    for _split in range(run.n_splits):
        if (chart[left] + chart[right]) + own >= least:
            edge, self.amounts[self.graph.n_edges] = self.graph.edges + self.graph.n_edges, 0
            edge[0] = Hyperedge(node, reach_cell(self, left, waiting), reach_cell(self, right, waiting))
            self.graph.n_edges += 1
            most -= 1
            if most == 0:
                break
        left, right = left + left_step, right + right_step
    return 0


cdef int sort_edges(Flow* self) except -1 nogil:
    """From the top down, by counting."""
    cdef Arena mark = self.space.temp
    cdef int* starts = <int*>memset(ints(&self.space.temp, self.n_runs + 1), 0, (self.n_runs + 1) * sizeof(int))
    cdef Hyperedge* edges = self.graph.edges
    cdef const int* run_of = self.run_of
    cdef Py_ssize_t e, run, place, n_edges = self.graph.n_edges
    for e in range(n_edges):
        starts[run_of[edges[e].head] + 1] += 1
    for run in range(self.n_runs):
        starts[run + 1] += starts[run]
    for e in range(n_edges):
        run = run_of[edges[e].head]
        place = starts[run]
        starts[run] = place + 1
        self.spare_edges[place], self.spare_amounts[place] = edges[e], self.amounts[e]
    self.graph.edges, self.spare_edges = self.spare_edges, edges
    self.amounts, self.spare_amounts = self.spare_amounts, self.amounts
    self.space.temp = mark
    return 0


cdef inline int open_waiting(const Flow* self, Waiting* waiting) except -1 nogil:
    waiting[0] = Waiting(ints(&self.space.temp, self.n_cells + 1), 0)
    return 0


cdef int add_best_trees(Flow* self, Waiting* waiting) except -1 nogil:
    """Give each node that waits the best tree below it, as far as the nodes that have edges."""
    cdef int done = 0
    while done < waiting.count:
        add_splits(self, waiting.nodes[done], 0, 1, waiting)
        done += 1
    return sort_edges(self)


cdef int start_flow(Flow* self) except -1 nogil:
    """All on the best tree."""
    cdef Arena mark = self.space.temp
    cdef Waiting waiting
    open_waiting(self, &waiting)
    reach_cell(self, self.runs.cell, &waiting)
    add_best_trees(self, &waiting)
    fill(self.amounts, self.graph.n_edges, 1)
    fill(self.through, self.graph.n_nodes, 1)
    self.space.temp = mark
    return 0


cdef int add_better_splits(Flow* self, double rounding) except -1 nogil:
    """After `measure_regrets`. Returns how many nodes in use have got any."""
    cdef Arena mark = self.space.temp
    cdef int* improved = ints(&self.space.temp, self.graph.n_nodes + 1)
    cdef int node, count = 0
    cdef Waiting waiting
    open_waiting(self, &waiting)
    for node in range(self.graph.n_nodes):
        improved[count] = node
        count += (self.regrets[node] > rounding) & (self.regrets[node] < INFINITY)
    for node in improved[:count]:
        add_splits(self, node, tuning.NEW_SPLIT_REGRET * self.regrets[node], tuning.NEW_SPLITS, &waiting)
    if count:
        add_best_trees(self, &waiting)
    self.space.temp = mark
    return count


cdef int add_tied_splits(Flow* self, double tie) except -1 nogil:
    """Replace the edges by those of all best trees, which have no flow. Leaves none if they are too many."""
    cdef Arena mark = self.space.temp
    cdef Waiting waiting
    cdef int done = 0
    open_waiting(self, &waiting)
    fill(self.regrets, self.graph.n_nodes, INFINITY)
    self.graph.n_edges = 0
    reach_cell(self, self.runs.cell, &waiting)
    while done < waiting.count and self.graph.n_edges <= MAX_TIED_SPLITS:
        add_splits(self, waiting.nodes[done], tie, self.n_runs, &waiting)
        done += 1
    if done < waiting.count:
        self.graph.n_edges = 0
    self.space.temp = mark
    return sort_edges(self)
