"""The multifrontal method (Duff and Reid, 1983), for a wide graph.

A front is a dense lower triangle over its pivots and their later neighbours, with the currents as one more row.
Eliminating the pivots leaves an *update* of the other rows, which is added to the parent's front.
"""

cdef double MAX_FACTOR = 2**28  # numbers, which fill 2 GB


# The rows of a front after its pivots, in rising order. The last is that of the currents, numbered as the node count.
cdef struct Rows:
    int* ranks
    int count
    double* columns  # those of the pivots, once they are final, with the inverse pivot on the diagonal


cdef struct Elimination:
    const Graph* graph
    const Front* fronts
    Rows* rows
    int* places  # for each rank, its row in the present front
    double* matrix  # of that front, by columns
    double* scaled  # four rows of its pivots' columns, over the pivots
    int* waiting  # the fronts whose updates are on the stack
    int n_waiting
    double* stack
    size_t top


cdef inline Py_ssize_t stride_of(Py_ssize_t size) noexcept nogil:
    """Room for the currents, and for vectors that run past the end."""
    return (size + 11) // 4 * 4


cdef int list_rows(const Graph* graph, const Front* fronts, int n_fronts, Rows* rows, Arena* arena) except -1 nogil:
    """A node is a row of each front on the way from an earlier neighbour's up to its own."""
    cdef int* homes = ints(arena, graph.n_nodes)
    cdef int i, node, edge
    cdef EdgeLists entering
    list_edges(graph, True, &entering, arena)
    for i in range(n_fronts):
        rows[i] = Rows(ints(arena, fronts[i].room + 2) + 1, 0, NULL)
        (rows[i].ranks - 1)[0] = -1
        for node in range(fronts[i].first, fronts[i].first + fronts[i].n_pivots):
            homes[node] = i
    for node in range(graph.n_nodes):
        edge = entering.first[node]
        while edge >= 0:
            i, edge = homes[graph.edges[edge].tail], entering.following[edge]
            while i != homes[node] and rows[i].ranks[rows[i].count - 1] != node:
                rows[i].ranks[rows[i].count] = node
                rows[i].count, i = rows[i].count + 1, fronts[i].parent
    for i in range(n_fronts):
        rows[i].ranks[rows[i].count] = graph.n_nodes
    return 0


cdef inline size_t update_size(size_t count) noexcept nogil:
    return count * (count + 3) // 2


cdef size_t measure_stack(const Elimination* self, int n_fronts) noexcept nogil:
    cdef size_t top = 0, highest = 0
    cdef int i, count = 0
    for i in range(n_fronts):
        while count and self.fronts[self.waiting[count - 1]].parent == i:
            top, count = top - update_size(self.rows[self.waiting[count - 1]].count), count - 1
        self.waiting[count], top, count = i, top + update_size(self.rows[i].count), count + 1
        highest = max(highest, top)
    return highest


cdef void add_update(Elimination* self, const Rows* child, Py_ssize_t stride, int* places) noexcept nogil:
    cdef Py_ssize_t i, j, count = child.count
    self.top -= update_size(count)
    cdef const double* update = self.stack + self.top
    cdef double* column
    for i in range(count + 1):
        places[i] = self.places[child.ranks[i]]
    for j in range(count):
        column = self.matrix + places[j] * stride
        for i in range(j, count + 1):
            column[places[i]] += update[i - j]
        update += count + 1 - j


cdef void assemble_front(Elimination* self, int index, int* spare) noexcept nogil:
    cdef const Graph* graph = self.graph
    cdef const Front* front = self.fronts + index
    cdef const Rows* rows = self.rows + index
    cdef Py_ssize_t i, edge, size = front.n_pivots + rows.count, stride = stride_of(size)
    cdef double* column
    memset(self.matrix, 0, (size + 3) * stride * sizeof(double))
    for i in range(front.n_pivots):
        self.places[front.first + i] = i
    for i in range(rows.count + 1):
        self.places[rows.ranks[i]] = front.n_pivots + i
    for i in range(front.n_pivots):
        column, edge = self.matrix + i * stride, graph.leaving.first[front.first + i]
        column[size] = graph.x[front.first + i]
        while edge >= 0:
            column[self.places[graph.edges[edge].head]] += 1 / graph.edges[edge].resistance
            edge = graph.leaving.following[edge]
    while self.n_waiting and self.fronts[self.waiting[self.n_waiting - 1]].parent == index:
        self.n_waiting -= 1
        add_update(self, self.rows + self.waiting[self.n_waiting], stride, spare)


cdef inline void update_tile(
    const double* rows, const double* scaled, Py_ssize_t n_pivots, Py_ssize_t stride, double* tile
) noexcept nogil:
    """Add what the first pivots give to eight rows of four columns."""
    cdef Lanes[8] sums
    cdef Lanes upper, lower
    cdef Py_ssize_t j, pivot
    for j in range(4):
        sums[2 * j], sums[2 * j + 1] = load(tile + j * stride), load(tile + j * stride + 4)
    for pivot in range(n_pivots):
        upper, lower = load(rows + pivot * stride), load(rows + pivot * stride + 4)
        for j in range(4):
            sums[2 * j] = plus_product(sums[2 * j], upper, splat(scaled[4 * pivot + j]))
            sums[2 * j + 1] = plus_product(sums[2 * j + 1], lower, splat(scaled[4 * pivot + j]))
    for j in range(4):
        store(tile + j * stride, sums[2 * j])
        store(tile + j * stride + 4, sums[2 * j + 1])


cdef vectorised finish_columns(
    const Elimination* self, Py_ssize_t first, Py_ssize_t n_pivots, Py_ssize_t size
) noexcept nogil:
    """Give four columns all that the pivots before each of them add."""
    cdef Py_ssize_t i, j, later, stride = stride_of(size), depth = min(first, n_pivots)
    cdef double* column
    cdef double* target
    cdef double total, share
    for j in range(depth):
        column = self.matrix + j * stride
        store(self.scaled + 4 * j, plus_product(splat(0), load(column + first), splat(column[j])))
    if depth:
        for i in range(first, size + 1, 8):
            update_tile(self.matrix + i, self.scaled, depth, stride, self.matrix + first * stride + i)
    for j in range(first, min(first + 4, n_pivots)):
        column, total = self.matrix + j * stride, 0
        for i in range(j + 1, size):
            total += column[i]
        column[j] = 1 / total if total > 0 else 0
        for later in range(j + 1, min(first + 4, size)):
            target, share = self.matrix + later * stride, column[later] * column[j]
            for i in range(later + 1, size + 1):
                target[i] += share * column[i]


cdef int factor_front(Elimination* self, int index, Workspace* space) except -1 nogil:
    cdef Rows* rows = self.rows + index
    cdef Py_ssize_t j, n_pivots = self.fronts[index].n_pivots, size = n_pivots + rows.count, stride = stride_of(size)
    cdef double* target = doubles(&space.temp, update_size(size) - update_size(rows.count))
    for j in range(0, size, 4):
        finish_columns(self, j, n_pivots, size)
        spend(space, 2.0 * (size - j) * (n_pivots + 20))
    rows.columns = target
    for j in range(size):
        if j == n_pivots:
            target = self.stack + self.top
        memcpy(target, self.matrix + j * stride + j, (size + 1 - j) * sizeof(double))
        target += size + 1 - j
    self.waiting[self.n_waiting] = index
    self.n_waiting, self.top = self.n_waiting + 1, self.top + update_size(rows.count)
    return 0


cdef vectorised substitute_front(const Front* front, const Rows* rows, double* x, double* known) noexcept nogil:
    cdef Py_ssize_t j, size = front.n_pivots + rows.count
    cdef const double* column = rows.columns + (update_size(size) - update_size(rows.count))
    for j in range(rows.count):
        known[front.n_pivots + j] = x[rows.ranks[j]]
    for j in range(front.n_pivots - 1, -1, -1):
        column -= size + 1 - j
        x[front.first + j] = known[j] = column[0] * (column[size - j] + dot(column + 1, known + j + 1, size - j - 1))


cdef int solve_multifrontally(Graph* graph, Workspace* space) except -1 nogil:
    cdef Arena* arena = &space.temp
    cdef double* x = graph.x
    cdef int* ranks = ints(arena, graph.n_nodes)
    cdef Ordering ordering
    cdef const Front* front
    cdef Py_ssize_t i, widest = 0
    cdef double entries = 0
    find_fronts(&ordering, graph, space)
    for front in ordering.fronts[:ordering.n_fronts]:
        widest = max(widest, front.n_pivots + front.room)
        entries += front.n_pivots * (front.n_pivots / 2.0 + front.room)
    if entries + 1.5 * widest * widest > MAX_FACTOR:
        return 0
    rank_nodes(&ordering, ranks)
    renumber(graph, ranks, graph.n_nodes, arena)
    cdef Elimination self = Elimination(
        graph, ordering.fronts, <Rows*>take(arena, ordering.n_fronts * sizeof(Rows)), ints(arena, graph.n_nodes + 1),
        doubles(arena, (widest + 3) * stride_of(widest)), doubles(arena, 4 * widest), ints(arena, ordering.n_fronts), 0,
        NULL, 0,
    )
    cdef int* spare = ints(arena, widest + 1)
    list_rows(graph, self.fronts, ordering.n_fronts, self.rows, arena)
    self.stack = doubles(arena, measure_stack(&self, ordering.n_fronts))
    for i in range(ordering.n_fronts):
        assemble_front(&self, i, spare)
        factor_front(&self, i, space)
    for i in range(ordering.n_fronts - 1, -1, -1):
        substitute_front(self.fronts + i, self.rows + i, graph.x, self.scaled)
    read_back(graph, ranks, x, graph.n_nodes)
    graph.x = x
    return 1
