"""The face of a flow.

Its variables are the penalised arcs in use. Extra arcs in use join nodes into sets, and each set has a row: as much
enters it as leaves. An arc of a set's spanning tree carries all that enters on one side of it, which is its lift.
"""


# Each variable has two ends, 2 v where it enters a node and 2 v + 1 where it leaves one. A node has a ring of them.
cdef struct Ends:
    int* following  # for each end, the next in its ring
    int* rings  # for each node, one of its ends, or -1
    int first_variable


cdef inline void join_ring(const Ends* ends, int node, int end) noexcept nogil:
    """Give the node the whole ring of that end."""
    cdef int own = ends.rings[node]
    if own < 0:
        ends.rings[node] = end
    elif end >= 0:
        ends.following[own], ends.following[end] = ends.following[end], ends.following[own]


cdef int add_inflow(const Ends* ends, int node, double sign, SparseMatrix* matrix, int tag) except -1 nogil:
    cdef int end = ends.rings[node]
    if end < 0:
        return 0
    while True:
        reserve(matrix, 1)
        append(matrix, ends.first_variable + end // 2, -sign if end % 2 else sign)
        end = ends.following[end]
        if end == ends.rings[node]:
            return close_row(matrix, tag)


cdef inline int set_of(int* parents, int node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


cdef int span_extra_arcs(const Network* network, int* degrees, int* tree_arcs, Arena* arena) except -1 nogil:
    """For each node: its arcs in a spanning forest, and the exclusive or of their numbers, which names a leaf's one."""
    cdef int* parents = ints(arena, network.n_nodes)
    cdef int i, node, tail, head
    for node in range(network.n_nodes):
        parents[node], degrees[node], tree_arcs[node] = node, 0, 0
    for i in range(network.n_arcs):
        tail, head = network.arcs[i].tail, network.arcs[i].head
        if network.exact[i] and not network.arcs[i].weight and set_of(parents, tail) != set_of(parents, head):
            parents[set_of(parents, tail)] = set_of(parents, head)
            degrees[tail], degrees[head] = degrees[tail] + 1, degrees[head] + 1
            tree_arcs[tail], tree_arcs[head] = tree_arcs[tail] ^ i, tree_arcs[head] ^ i
    return 0


cdef int add_flow_face(const Network* network, Face* face, const int* positions, Arena* arena) except -1 nogil:
    cdef Ends ends = Ends(ints(arena, 2 * <size_t>network.n_arcs), ints(arena, network.n_nodes), face.size)
    cdef int* degrees = ints(arena, network.n_nodes)
    cdef int* tree_arcs = ints(arena, network.n_nodes)
    cdef int i, end, node, leaf, other, last = network.n_nodes - 1
    memset(ends.rings, -1, network.n_nodes * sizeof(int))
    for i in range(network.n_arcs):
        if network.exact[i] and network.arcs[i].weight:
            end = 2 * (add_variable(face, network.arcs[i].weight, positions[i]) - ends.first_variable)
            ends.following[end], ends.following[end + 1] = end, end + 1
            join_ring(&ends, network.arcs[i].head, end)
            join_ring(&ends, network.arcs[i].tail, end + 1)
    close_cell(face, FREE, ends.first_variable)
    span_extra_arcs(network, degrees, tree_arcs, arena)
    for node in range(last):
        leaf = node
        while degrees[leaf] == 1 and leaf != last:
            i = tree_arcs[leaf]
            other = network.arcs[i].tail ^ network.arcs[i].head ^ leaf
            add_inflow(&ends, leaf, 1 if leaf < other else -1, &face.lifts, positions[i])
            join_ring(&ends, other, ends.rings[leaf])
            ends.rings[leaf], degrees[leaf] = -1, 0
            degrees[other], tree_arcs[other], leaf = degrees[other] - 1, tree_arcs[other] ^ i, other
    # The last node's row follows from the others.
    for node in range(last):
        add_inflow(&ends, node, 1, &face.matrix, -1)
    return 0
