"""Paths in an acyclic graph. The parts are its edges, in one row, and the settings are the source and the target."""


cdef struct Walk:
    Network base
    const Dag* dag
    double* values


cdef void relax_edges(Network* network, const Pin* pins) noexcept nogil:
    cdef const Dag* dag = (<Walk*>network).dag
    cdef const double* scores = network.scores
    cdef double* values = (<Walk*>network).values
    cdef double value
    cdef int node, edge
    fill(values, network.source, -INFINITY)
    for node in range(network.source, network.target + 1):
        if node == pins.node:
            values[node], pins = pins.value, pins + 1
            continue
        value = -INFINITY
        for edge in range(dag.starts[node], dag.starts[node + 1]):
            value = max(value, values[dag.tails[edge]] + scores[dag.parts[edge]])
        values[node] = value - network.toll


cdef int list_edges(const Network* network, int node, Arc* arcs) noexcept nogil:
    cdef const Walk* self = <const Walk*>network
    cdef int i, tail, part, first = self.dag.starts[node], count = self.dag.starts[node + 1] - first
    for i in range(count):
        tail, part = self.dag.tails[first + i], self.dag.parts[first + i]
        arcs[i] = Arc(tail, part, network.scores[part], self.values[tail] + network.scores[part] - network.toll)
    return count


cdef inline int best_edge(const Walk* self, int node) noexcept nogil:
    cdef int edge = self.dag.starts[node]
    while self.values[self.dag.tails[edge]] + self.base.scores[self.dag.parts[edge]] < self.values[node]:
        edge += 1
    return edge


cdef class PathOracle(Structure):
    """`cycle` lists the nodes of a cycle if the graph has one. The oracle must then not be used."""

    cdef Dag dag
    cdef int* memory
    cdef readonly list cycle

    def __init__(self, edges, int n_nodes):
        cdef View view = rows_of(edges, 1)
        cdef const int* ends = <const int*>view.data
        self.memory = <int*>PyMem_Malloc(dag_memory(n_nodes, len(edges)))
        if self.memory == NULL:
            raise MemoryError
        cdef int stuck = sort_graph(&self.dag, ends, len(edges), n_nodes, self.memory)
        self.cycle = [] if stuck < 0 else cycle_before(&self.dag, ends, stuck)

    def __dealloc__(self):
        PyMem_Free(self.memory)

    cdef inline bint open_network(self, Walk* walk, const Shape* shape, void* scratch) noexcept nogil:
        """Returns whether the target can follow the source."""
        walk.base.relax, walk.base.list_arcs, walk.base.most_arcs = relax_edges, list_edges, self.dag.most_edges
        walk.base.source = self.dag.ranks[<int>shape.settings[0]]
        walk.base.target = self.dag.ranks[<int>shape.settings[1]]
        walk.base.cost, walk.base.few_steps = 8.0 * self.dag.n_edges, tuning.FEW_PATH_STEPS
        walk.dag, walk.values = &self.dag, <double*>scratch
        return walk.base.source <= walk.base.target

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width, shape.scratch = self.dag.longest, self.dag.n_nodes * sizeof(double)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef Walk walk
        if not self.open_network(&walk, shape, scratch):
            return 0
        cdef int edge, node = walk.base.target
        relax_from_source(&walk.base, scores)
        if walk.values[node] == -INFINITY:
            return 0
        memset(vertex, -1, shape.width * sizeof(int))
        while node != walk.base.source:
            edge = best_edge(&walk, node)
            vertex[0], vertex, node = self.dag.parts[edge], vertex + 1, self.dag.tails[edge]
        return 1

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        """No edge can join a path. A path that lacks an edge gets past the place before its head by another."""
        cdef Walk walk
        self.open_network(&walk, shape, scratch)
        walk.base.scores = scores
        cdef double* futures = doubles(arena, self.dag.n_nodes)
        cdef int* heads = ints(arena, shape.width + 1)
        cdef int node, edge, tail, place, count = 0, passed = 0
        cdef double future, regret
        fill(regrets, shape.cols, INFINITY)
        fill(futures, self.dag.n_nodes, -INFINITY)
        futures[walk.base.target], heads[0] = 0, walk.base.target
        while heads[count] != walk.base.source:
            heads[count + 1], count = self.dag.tails[best_edge(&walk, heads[count])], count + 1
        for node in range(walk.base.target, walk.base.source, -1):
            passed += heads[passed] > node
            for edge in range(self.dag.starts[node], self.dag.starts[node + 1]):
                tail, future = self.dag.tails[edge], futures[node] + scores[self.dag.parts[edge]]
                futures[tail], regret = max(futures[tail], future), walk.values[walk.base.target] - future
                regret, place = regret - walk.values[tail], passed
                while place < count and heads[place] > tail and vertex[place] != self.dag.parts[edge]:
                    regrets[vertex[place]], place = min(regrets[vertex[place]], regret), place + 1
        return 0

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef Walk* walk = <Walk*>take(&program.space.item, sizeof(Walk))
        if not self.open_network(walk, &scope.shape, take(&program.space.item, scope.shape.scratch)):
            return 0
        return describe_flow(program, scope, &walk.base)
