"""The face of a flow.

Its variables are the penalised arcs in use. The other arcs in use join nodes into sets, and each set has a row: as much
enters it as leaves. An arc of a set's spanning tree carries all that enters on one side of it, which is its lift.

Flow can also be moved around a cycle of tied arcs without a penalty, which changes no marginal. Such arcs are in use in
an equally good flow, so they count too.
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


cdef struct Forest:
    int* parents  # of the sets
    int* degrees  # for each node, its arcs in the forest
    int* arcs  # and the exclusive or of their numbers, which names a leaf's one


cdef inline void join_sets(const Forest* forest, const Link* links, int i) noexcept nogil:
    cdef int tail = links[i].tail, head = links[i].head
    if set_of(forest.parents, tail) != set_of(forest.parents, head):
        forest.parents[set_of(forest.parents, tail)] = set_of(forest.parents, head)
        forest.degrees[tail], forest.degrees[head] = forest.degrees[tail] + 1, forest.degrees[head] + 1
        forest.arcs[tail], forest.arcs[head] = forest.arcs[tail] ^ i, forest.arcs[head] ^ i


cdef int list_tied_arcs(Solver* self, const Forest* forest, double tie) except -1 nogil:
    """Add links for the arcs without a penalty that have no slope and lead from one set to another."""
    cdef Support* support = &self.support
    cdef const Arc* arc
    cdef int head, tail
    for head in range(support.n_nodes - 1):
        for arc in self.arcs[:self.network.list_arcs(self.network, support.nodes[head].node, self.arcs)]:
            if arc.part >= 0 or arc.reach < support.nodes[head].value - tie:
                continue
            tail = self.visits[arc.tail].place  # it may be left over from any earlier sweep
            if not (0 <= tail < support.n_nodes and support.nodes[tail].node == arc.tail):
                continue
            if set_of(forest.parents, tail) != set_of(forest.parents, head):
                make_room(support, 1, &self.base.space.item)
                support.links[support.n_links] = Link(tail, head, arc.part, 0, 0, 0)
                support.n_links += 1
    return 0


cdef int* find_components(const int* ends, int count, int n, Arena* arena) except NULL nogil:
    """Name the strongly connected component of each of n nodes, given each arc's tail and head (Sharir, 1981)."""
    cdef int* following = ints(arena, 2 * <size_t>count)
    # Both have n entries for the search along the arcs, and then n for the one against them.
    cdef int* lists = <int*>memset(ints(arena, 2 * <size_t>n), -1, 2 * <size_t>n * sizeof(int))
    cdef int* roots = <int*>memset(ints(arena, 2 * <size_t>n), -1, 2 * <size_t>n * sizeof(int))
    cdef int* order = ints(arena, n)
    cdef int* path = ints(arena, n + 1)
    cdef int i, side, node, root, depth, finished = 0
    for i in range(2 * count):
        following[i], lists[i % 2 * n + ends[i]] = lists[i % 2 * n + ends[i]], i
    for side in range(2):
        for i in range(n):
            root, depth = order[n - 1 - i] if side else i, 0
            if roots[side * n + root] >= 0:
                continue
            path[0] = roots[side * n + root] = root
            while depth >= 0:
                node = side * n + path[depth]
                if lists[node] < 0:
                    if not side:
                        order[finished], finished = node, finished + 1
                    depth -= 1
                    continue
                path[depth + 1], lists[node] = ends[lists[node] ^ 1], following[lists[node]]
                if roots[side * n + path[depth + 1]] < 0:
                    roots[side * n + path[depth + 1]], depth = root, depth + 1
    return roots + n


cdef int join_tied_cycles(Solver* self, const Forest* forest, double tie) except -1 nogil:
    cdef const Support* support = &self.support
    cdef int i, first = support.n_links
    list_tied_arcs(self, forest, tie)
    cdef int count = support.n_links - first
    if count == 0:
        return 0
    cdef int* ends = ints(&self.base.space.temp, 2 * <size_t>count)
    for i in range(count):
        ends[2 * i] = set_of(forest.parents, support.links[first + i].tail)
        ends[2 * i + 1] = set_of(forest.parents, support.links[first + i].head)
    cdef const int* components = find_components(ends, count, support.n_nodes, &self.base.space.temp)
    for i in range(count):
        if components[ends[2 * i]] == components[ends[2 * i + 1]]:
            join_sets(forest, support.links, first + i)
    return 0


cdef int gather_sets(const Solver* self, const Forest* forest, const Ends* ends, Face* face) except -1 nogil:
    """Pass each leaf's ends on to its neighbour until one node of each set has all, and write the lifts on the way."""
    cdef const Link* link
    cdef int i, node, leaf, other, position, source = self.support.n_nodes - 1
    for node in range(source):
        leaf = node
        while forest.degrees[leaf] == 1 and leaf != source:
            i = forest.arcs[leaf]
            link = self.support.links + i
            other = link.tail ^ link.head ^ leaf
            if link.part != NO_PART:
                position = self.base.scope.extra_positions[~link.part]
                add_inflow(ends, leaf, 1 if leaf == link.tail else -1, &face.lifts, position)
            join_ring(ends, other, ends.rings[leaf])
            ends.rings[leaf], forest.degrees[leaf] = -1, 0
            forest.degrees[other], forest.arcs[other], leaf = forest.degrees[other] - 1, forest.arcs[other] ^ i, other
    return 0


cdef int add_flow_face(Solver* self, Face* face, const int* positions, double tie) except -1 nogil:
    cdef const Support* support = &self.support
    cdef Arena* arena = &self.base.space.temp
    cdef int i, end, node, n = support.n_nodes
    cdef int* zeros = <int*>memset(ints(arena, 2 * <size_t>n), 0, 2 * <size_t>n * sizeof(int))
    cdef Forest forest = Forest(ints(arena, n), zeros, zeros + n)
    cdef Ends ends = Ends(ints(arena, 2 * <size_t>support.n_links), ints(arena, n), face.size)
    cdef const Link* link
    cdef bint has_sets = False
    for node in range(n):
        forest.parents[node], ends.rings[node] = node, -1
    for i in range(support.n_links):
        link = support.links + i
        if link.flow > tie and link.part >= 0:
            end = 2 * (add_variable(face, 1, positions[link.part]) - ends.first_variable)
            ends.following[end], ends.following[end + 1] = end, end + 1
            join_ring(&ends, link.head, end)
            join_ring(&ends, link.tail, end + 1)
        elif link.flow > tie:
            join_sets(&forest, support.links, i)
            has_sets = True
    close_cell(face, FREE, ends.first_variable)
    if has_sets and self.is_exact:
        join_tied_cycles(self, &forest, tie)
    gather_sets(self, &forest, &ends, face)
    for node in range(n - 1):  # the source's row follows from the others
        add_inflow(&ends, node, 1, &face.matrix, -1)
    return 0
