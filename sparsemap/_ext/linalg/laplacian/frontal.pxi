"""The frontal method (Irons, 1970), for a graph that is narrow in the order of its nodes.

The *front* is the nodes that are left and have an eliminated neighbour. Each holds a slot in a small dense matrix of
conductances, so no step needs a list of indices. The lower triangle of that matrix is stored in tiles of 4 by 4.
"""

cdef enum:
    SLOTS = 64  # one for each bit of a word


cdef struct Sweep:
    int* slots  # for each node
    int* widths  # for each node, the slots that its column covers, which is a multiple of 4
    double* factor  # the columns, each over its pivot
    size_t size  # of those


cdef bint assign_slots(const Graph* graph, Sweep* sweep) noexcept nogil:
    """Returns whether there were enough."""
    cdef int* slots = sweep.slots
    cdef Bits used = 0
    cdef size_t size = 0
    cdef int node, edge, head, width = 0
    for node in range(graph.n_nodes):
        edge, head = graph.leaving.first[node], node
        while True:
            if slots[head] < 0:
                if not ~used:
                    return False
                slots[head] = lowest_bit(~used)
                used, width = used | (used + 1), max(width, (slots[head] | 3) + 1)
            if edge < 0:
                break
            head, edge = graph.edges[edge].head, graph.leaving.following[edge]
        while not used >> (width - 4):
            width -= 4
        sweep.widths[node], size, used = width, size + width, used & ~(<Bits>1 << slots[node])
    sweep.size = size
    return True


cdef inline double* tile_at(double* tiles, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    """Both are multiples of 4, and col <= row."""
    return tiles + row * (row + 4) // 2 + 4 * col


cdef inline void take_column(double* tiles, Py_ssize_t slot, Py_ssize_t width, double* column) noexcept nogil:
    """Move the slot's conductances out of the matrix. A tile on the diagonal has each pair twice."""
    cdef Py_ssize_t i, j, block = slot & ~3, lane = slot & 3
    cdef double* entries = tile_at(tiles, block, 0) + 4 * lane
    for j in range(0, block + 4, 4):
        store(column + j, load(entries + 4 * j))
        store(entries + 4 * j, splat(0))
    for i in range(block, width, 4):
        entries = tile_at(tiles, i, block) + lane
        for j in range(4):
            if i > block:
                column[i + j] = entries[4 * j]
            entries[4 * j] = 0
    column[slot] = 0


cdef inline void add_outer_product(double* tiles, const double* a, const double* b, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Lanes first, second, third, fourth, lanes
    for i in range(0, width, 4):
        first, second, third, fourth = splat(a[i]), splat(a[i + 1]), splat(a[i + 2]), splat(a[i + 3])
        for j in range(0, i + 4, 4):
            lanes = load(b + j)
            store(tiles, plus_product(load(tiles), first, lanes))
            store(tiles + 4, plus_product(load(tiles + 4), second, lanes))
            store(tiles + 8, plus_product(load(tiles + 8), third, lanes))
            store(tiles + 12, plus_product(load(tiles + 12), fourth, lanes))
            tiles += 16


cdef vectorised eliminate_in_order(const Graph* graph, const Sweep* sweep, double* tiles) noexcept nogil:
    cdef double[SLOTS] column, currents
    cdef double* shares = sweep.factor
    cdef double current, inverse
    cdef Lanes lanes
    cdef Py_ssize_t j, node, edge, slot, width
    fill(currents, SLOTS, 0)
    for node in range(graph.n_nodes):
        slot, width, edge = sweep.slots[node], sweep.widths[node], graph.leaving.first[node]
        take_column(tiles, slot, width, column)
        while edge >= 0:
            column[sweep.slots[graph.edges[edge].head]] += 1 / graph.edges[edge].resistance
            edge = graph.leaving.following[edge]
        lanes = load(column)
        for j in range(4, width, 4):
            lanes = plus(lanes, load(column + j))
        inverse = lane_sum(lanes)
        inverse = 1 / inverse if inverse > 0 else 0
        current, currents[slot] = graph.x[node] + currents[slot], 0
        graph.x[node] = current * inverse
        for j in range(0, width, 4):
            lanes = plus_product(splat(0), load(column + j), splat(inverse))
            store(shares + j, lanes)
            store(currents + j, plus_product(load(currents + j), lanes, splat(current)))
        add_outer_product(tiles, column, shares, width)
        shares += width


cdef vectorised substitute_in_reverse(const Graph* graph, const Sweep* sweep) noexcept nogil:
    cdef double[SLOTS] potentials
    cdef const double* shares = sweep.factor + sweep.size
    cdef Lanes lanes
    cdef Py_ssize_t j, node
    fill(potentials, SLOTS, 0)
    for node in range(graph.n_nodes - 1, -1, -1):
        shares, lanes = shares - sweep.widths[node], splat(0)
        for j in range(0, sweep.widths[node], 4):
            lanes = plus_product(lanes, load(shares + j), load(potentials + j))
        potentials[sweep.slots[node]] = graph.x[node] = graph.x[node] + lane_sum(lanes)


cdef int solve_frontally(const Graph* graph, Workspace* space) except -1 nogil:
    """Returns 0, with the graph unchanged, if it is too wide."""
    cdef Sweep sweep = Sweep(filled_ints(&space.temp, graph.n_nodes, -1), ints(&space.temp, graph.n_nodes), NULL, 0)
    cdef int width, widest = 0
    if not assign_slots(graph, &sweep):
        return 0
    for width in sweep.widths[:graph.n_nodes]:
        widest = max(widest, width)
    cdef size_t size = widest * (widest + 4) // 2 * sizeof(double)
    sweep.factor = doubles(&space.temp, sweep.size)
    eliminate_in_order(graph, &sweep, <double*>memset(take(&space.temp, size), 0, size))
    substitute_in_reverse(graph, &sweep)
    spend(space, 10.0 * sweep.size)
    return 1
