"""Adds transitions to one step's forest, as the network simplex method does for a transport problem.

Within a tree, the reduced scores of two joined nodes and their transition's score add up to the same level. A
transition that exceeds the level gets mass until it does not. That mass comes evenly from all nodes of the two trees
that it joins, and a transition whose own flow runs out on the way leaves the forest.
"""


# These tables spare branches that no processor could predict.
cdef double[2] NO_LIMIT = [0, INFINITY]
cdef double[2] SIGNS = [-1, 1]


cdef inline void hook(Forest* forest, int node, int edge) noexcept nogil:
    cdef int first = forest.first[node]
    forest.following[edge] = edge
    first = edge if first < 0 else first
    forest.following[edge], forest.following[first], forest.first[node] = forest.following[first], edge, first


cdef inline void link(Forest* forest, int one, int other, double flow) noexcept nogil:
    cdef int edge = forest.free
    if edge < 0:
        edge, forest.n_edges = forest.n_edges, forest.n_edges + 2
    else:
        forest.free = forest.following[edge]
    forest.heads[edge], forest.heads[edge + 1], forest.flows[edge >> 1] = other, one, flow
    hook(forest, one, edge)
    hook(forest, other, edge + 1)


cdef inline void unhook(Forest* forest, int edge) noexcept nogil:
    cdef int before = edge
    while forest.following[before] != edge:
        before = forest.following[before]
    forest.following[before] = forest.following[edge]
    forest.first[forest.heads[edge ^ 1]] = -1 if before == edge else before


cdef inline void cut(Forest* forest, int edge) noexcept nogil:
    unhook(forest, edge)
    unhook(forest, edge ^ 1)
    forest.following[edge & ~1], forest.free = forest.free, edge & ~1


cdef inline int walk_tree(Forest* forest, int root, int* edges) noexcept nogil:
    """List the half-edges that point away from the root, parents first, by a tour around the tree."""
    cdef int node, count = 0, start = forest.first[root], edge = start
    cdef long long walk = forest.n_walks + 1
    cdef long long* visits = forest.visits
    cdef const int* following = forest.following
    cdef const int* heads = forest.heads
    forest.n_walks = visits[root] = walk
    forest.below[root] = forest.softness[root]
    while start >= 0:
        node, edges[count] = heads[edge], edge
        count += visits[node] != walk
        visits[node], forest.below[node] = walk, forest.softness[node]
        edge = following[edge ^ 1]
        if edge == start:
            break
    return count


cdef inline double break_cycle(Forest* forest, int root, int end, int count, int width) noexcept nogil:
    """Send flow from the root to `end`, which the last walk reached, and back through the tree. Returns how much."""
    cdef int edge, node = end, leaving = 0
    cdef double amount = INFINITY
    for edge in forest.walks[:count]:
        forest.places[forest.heads[edge]] = edge
    while node != root:
        edge = forest.places[node]
        if node >= width and forest.flows[edge >> 1] < amount:
            amount, leaving = forest.flows[edge >> 1], edge
        node = forest.heads[edge ^ 1]
    while end != root:
        edge = forest.places[end]
        forest.flows[edge >> 1] += -amount if end >= width else amount
        end = forest.heads[edge ^ 1]
    cut(forest, leaving)
    return amount


cdef inline double room_in_tree(
    Forest* forest, int root, const int* edges, int count, int width, int* leaving
) noexcept nogil:
    """How far the root's reduced score can fall before a flow runs out, and which one does."""
    cdef double room = INFINITY, ratio
    cdef int i, edge, node, found = -1
    for i in range(count - 1, -1, -1):
        edge = edges[i]
        node = forest.heads[edge]
        forest.below[forest.heads[edge ^ 1]] += forest.below[node]
        ratio = forest.flows[edge >> 1] / forest.below[node] + NO_LIMIT[(node >= width) == (root >= width)]
        found, room = edge if ratio < room else found, min(room, ratio)
    leaving[0] = found
    return room


cdef inline void lower_tree(
    Forest* forest, int root, const int* edges, int count, int width, double fall, double* reduced
) noexcept nogil:
    cdef double change
    cdef int edge, node
    reduced[root] -= fall
    for edge in edges[:count]:
        node = forest.heads[edge]
        change = SIGNS[(node >= width) == (root >= width)] * fall
        reduced[node] -= change
        forest.flows[edge >> 1] += change * forest.below[node]


cdef inline void admit_transition(
    Forest* forest, int tail, int head, double excess, int width, double* reduced
) noexcept nogil:
    cdef int* before = forest.walks
    cdef int* after = forest.walks + 2 * width
    cdef int n_before, n_after, leaving = 0, other
    cdef double flow = 0, amount, room, other_room, resistance
    while leaving >= 0:
        n_before = walk_tree(forest, tail, before)
        if forest.visits[head] == forest.n_walks:
            flow += break_cycle(forest, tail, head, n_before, width)
            continue
        n_after = walk_tree(forest, head, after)
        room = room_in_tree(forest, tail, before, n_before, width, &leaving) * forest.below[tail]
        other_room = room_in_tree(forest, head, after, n_after, width, &other) * forest.below[head]
        if other_room < room:
            room, leaving = other_room, other
        resistance = 1 / forest.below[tail] + 1 / forest.below[head]
        amount = excess / resistance
        if amount <= room:
            leaving = -1
        else:
            amount = room
        lower_tree(forest, tail, before, n_before, width, amount / forest.below[tail], reduced)
        lower_tree(forest, head, after, n_after, width, amount / forest.below[head], reduced)
        flow, excess = flow + amount, excess - amount * resistance
        if leaving >= 0:
            cut(forest, leaving)
    link(forest, tail, head, flow)


cdef inline void load_forest(Forest* forest, const Step* step) noexcept nogil:
    cdef const Node* node
    forest.n_edges, forest.free = 0, -1
    for node in step.nodes[:step.size]:
        forest.softness[node.index] = node.softness
        if node.parent >= 0:
            link(forest, step.nodes[node.parent].index, node.index, node.flow)


cdef inline void save_forest(Chain* self, Step* step) noexcept nogil:
    """Write the step's nodes, without their masses and flows, and leave the forest empty."""
    cdef Forest* forest = &self.forest
    cdef Node* nodes = step.nodes
    cdef int pair, root, edge, node, parent, size = 0, tree = 0
    cdef double offset
    for pair in range(0, forest.n_edges, 2):
        root = forest.heads[pair + 1]
        if forest.first[root] < 0:
            continue
        nodes[size], forest.places[root] = Node(root, -1, tree, forest.softness[root], 0, 0, 0, 0), size
        size += 1
        for edge in forest.walks[:walk_tree(forest, root, forest.walks)]:
            node, parent = forest.heads[edge], forest.places[forest.heads[edge ^ 1]]
            offset = offset_under(self, step, node, parent)
            nodes[size] = Node(node, parent, tree, forest.softness[node], offset, 0, 0, 0)
            forest.places[node], forest.first[node] = size, -1
            size += 1
        forest.first[root], tree = -1, tree + 1
    step.size, step.n_trees = size, tree
