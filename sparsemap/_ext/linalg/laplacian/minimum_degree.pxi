"""An order of elimination that makes few new edges, by approximate minimum degree (Amestoy, Davis and Duff, 1996).

An eliminated node stands for the clique of its neighbours, and is called an *element*. Nodes with the same neighbours
are merged, and leave together as the pivots of one *front*. The front that absorbs an element is its parent.
"""


cdef struct Node:
    int* neighbours  # its elements, and then its other neighbours
    int length, n_elements
    int size  # the nodes merged into it; zero once it is gone, and negated while it is in the newest element
    int degree  # a bound on the total size of its neighbours, which for an element is exact
    int heir  # the node that it was merged into, or itself; -1 for a hub
    int front  # of an element
    int previous, following  # in the list of its degree, or of its hash
    long long outside  # for an element: `stamp` plus its size outside the newest one; 0 once it is absorbed


cdef struct Front:
    int n_pivots, parent
    int room  # a bound on its other rows
    int first  # the rank of its first pivot


cdef struct Ordering:
    Node* nodes
    int n_nodes, n_left, n_hubs
    int* by_degree
    int* by_hash
    int* marks
    int lowest  # no degree is under this
    long long stamp
    Front* fronts
    int n_fronts
    Arena* arena


cdef inline void enlist(Ordering* self, int index) noexcept nogil:
    cdef Node* node = self.nodes + index
    node.previous, node.following, self.by_degree[node.degree] = -1, self.by_degree[node.degree], index
    if node.following >= 0:
        self.nodes[node.following].previous = index
    self.lowest = min(self.lowest, node.degree)


cdef inline void delist(Ordering* self, const Node* node) noexcept nogil:
    if node.following >= 0:
        self.nodes[node.following].previous = node.previous
    if node.previous >= 0:
        self.nodes[node.previous].following = node.following
    else:
        self.by_degree[node.degree] = node.following


cdef int open_ordering(Ordering* self, const Graph* graph, Arena* arena) except -1 nogil:
    """A *hub* has so many neighbours that scanning them would take quadratic time. Hubs are eliminated last."""
    cdef int i, other, length, n = graph.n_nodes
    cdef Node* nodes = <Node*>memset(take(arena, n * sizeof(Node)), 0, n * sizeof(Node))
    cdef int* room = ints(arena, 2 * <size_t>graph.n_edges)
    cdef const Edge* edge
    self[0] = Ordering(
        nodes, n, n, 0, filled_ints(arena, n + 1, -1), filled_ints(arena, n, -1), filled_ints(arena, n, -1), 0, 1,
        <Front*>take(arena, (n + 1) * sizeof(Front)), 0, arena,
    )
    for edge in graph.edges[:graph.n_edges]:
        nodes[edge.tail].degree += 1
        nodes[edge.head].degree += 1
    for i in range(n):
        nodes[i].neighbours, room = room, room + nodes[i].degree
    for edge in graph.edges[:graph.n_edges]:
        nodes[edge.tail].neighbours[nodes[edge.tail].length] = edge.head
        nodes[edge.head].neighbours[nodes[edge.head].length] = edge.tail
        nodes[edge.tail].length += 1
        nodes[edge.head].length += 1
    for i in range(n):
        length = 0
        for other in nodes[i].neighbours[:nodes[i].length]:
            nodes[i].neighbours[length] = other
            length, self.marks[other] = length + (self.marks[other] != i), i
        if length > 10 * sqrt(n):
            nodes[i].heir, self.n_hubs, self.n_left = -1, self.n_hubs + 1, self.n_left - 1
        else:
            nodes[i].length, nodes[i].degree, nodes[i].size, nodes[i].heir = length, length, 1, i
            enlist(self, i)
    memset(self.marks, -1, n * sizeof(int))
    return 0


cdef inline void absorb(Ordering* self, Node* element) noexcept nogil:
    element.outside, self.fronts[element.front].parent = 0, self.n_fronts


cdef inline void claim_nodes(Ordering* self, Node* element, const int* indices, int count) noexcept nogil:
    cdef int index
    cdef Node* node
    for index in indices[:count]:
        node = self.nodes + index
        if node.size > 0:
            delist(self, node)
            element.neighbours[element.length], element.length = index, element.length + 1
            element.degree, node.size = element.degree + node.size, -node.size


cdef int form_element(Ordering* self, Node* pivot) except -1 nogil:
    """The pivot becomes the union of its neighbours and its elements."""
    cdef Node old = pivot[0]
    cdef int index
    delist(self, pivot)
    self.fronts[self.n_fronts] = Front(pivot.size, -1, 0, 0)
    pivot.neighbours, pivot.front, pivot.outside = ints(self.arena, pivot.degree), self.n_fronts, 1
    pivot.size = pivot.length = pivot.degree = 0
    for index in old.neighbours[:old.n_elements]:
        claim_nodes(self, pivot, self.nodes[index].neighbours, self.nodes[index].length)
        absorb(self, self.nodes + index)
    claim_nodes(self, pivot, old.neighbours + old.n_elements, old.length - old.n_elements)
    return 0


cdef void measure_outsides(Ordering* self, const Node* pivot) noexcept nogil:
    cdef int index, other
    cdef Node* element
    self.stamp += self.n_nodes + 1
    for index in pivot.neighbours[:pivot.length]:
        for other in self.nodes[index].neighbours[:self.nodes[index].n_elements]:
            element = self.nodes + other
            if 0 < element.outside < self.stamp:
                element.outside = self.stamp + element.degree
            if element.outside:
                element.outside += self.nodes[index].size


cdef void update_node(Ordering* self, int index, int pivot) noexcept nogil:
    """Bound the node's degree outside the new element, and list it by its hash. With none, it joins the pivots."""
    cdef Node* node = self.nodes + index
    cdef int* kept = node.neighbours
    cdef int other, n_elements, count = 0
    cdef long long degree = 0
    cdef unsigned int total = 0
    for other in kept[:node.n_elements]:
        if self.nodes[other].outside > self.stamp:
            kept[count], count, total = other, count + 1, total + other
            degree += self.nodes[other].outside - self.stamp
        elif self.nodes[other].outside:
            absorb(self, self.nodes + other)
    n_elements = count
    for other in kept[node.n_elements:node.length]:
        if self.nodes[other].size > 0:
            kept[count], count, total = other, count + 1, total + other
            degree += self.nodes[other].size
    if count == 0:
        self.fronts[self.n_fronts].n_pivots -= node.size
        self.nodes[pivot].degree += node.size
        node.size, node.heir = 0, pivot
        return
    # The list has lost the pivot or one of its elements, so there is room.
    kept[count] = kept[n_elements]
    kept[n_elements] = pivot
    node.n_elements, node.length, node.degree = n_elements + 1, count + 1, min(degree, <long long>node.degree)
    node.previous = total % <unsigned int>self.n_nodes
    node.following, self.by_hash[node.previous] = self.by_hash[node.previous], index


cdef bint are_twins(Ordering* self, int index, const Node* other) noexcept nogil:
    cdef const Node* node = self.nodes + index
    cdef int neighbour
    cdef bint same = True
    if node.length != other.length or node.n_elements != other.n_elements:
        return False
    for neighbour in node.neighbours[:node.length]:
        self.marks[neighbour] = index
    for neighbour in other.neighbours[:other.length]:
        same &= self.marks[neighbour] == index
    for neighbour in node.neighbours[:node.length]:
        self.marks[neighbour] = -1
    return same


cdef void merge_twins(Ordering* self, int bucket) noexcept nogil:
    cdef Node* nodes = self.nodes
    cdef int other, last, index = self.by_hash[bucket]
    self.by_hash[bucket] = -1
    while index >= 0:
        last, other = index, nodes[index].following
        while other >= 0:
            if are_twins(self, index, nodes + other):
                nodes[index].size += nodes[other].size
                nodes[other].size, nodes[other].heir, nodes[last].following = 0, index, nodes[other].following
            else:
                last = other
            other = nodes[other].following
        index = nodes[index].following


cdef int eliminate(Ordering* self, int index) except -1 nogil:
    cdef Node* pivot = self.nodes + index
    cdef Node* node
    cdef int other, count = 0
    form_element(self, pivot)
    measure_outsides(self, pivot)
    for other in pivot.neighbours[:pivot.length]:
        update_node(self, other, index)
    for other in pivot.neighbours[:pivot.length]:
        if self.nodes[other].size:
            merge_twins(self, self.nodes[other].previous)
    self.n_left -= self.fronts[self.n_fronts].n_pivots
    for other in pivot.neighbours[:pivot.length]:
        node = self.nodes + other
        if node.size:
            node.size = -node.size
            node.degree = min(node.degree + pivot.degree, self.n_left) - node.size
            enlist(self, other)
            pivot.neighbours[count], count = other, count + 1
    pivot.length, self.fronts[self.n_fronts].room = count, pivot.degree + self.n_hubs
    self.n_fronts += 1
    return 0


cdef int find_fronts(Ordering* self, const Graph* graph, Workspace* space) except -1 nogil:
    """Each front comes before its parent. The last holds the hubs, if any, and is the only one without a parent."""
    cdef Front* front
    open_ordering(self, graph, &space.temp)
    while self.n_left:
        while self.by_degree[self.lowest] < 0:
            self.lowest += 1
        spend(space, 100.0 * (self.lowest + 5))
        eliminate(self, self.by_degree[self.lowest])
    for front in self.fronts[:self.n_fronts]:
        if front.parent < 0:
            front.parent = self.n_fronts
    self.fronts[self.n_fronts] = Front(self.n_hubs, -1, 0, 0)
    self.n_fronts += 1
    return 0


cdef int front_of(Ordering* self, int index) noexcept nogil:
    cdef Node* nodes = self.nodes
    if nodes[index].heir < 0:
        return self.n_fronts - 1
    while nodes[index].heir != index:
        nodes[index].heir = nodes[nodes[index].heir].heir
        index = nodes[index].heir
    return nodes[index].front


cdef int rank_nodes(Ordering* self, int* ranks) except -1 nogil:
    """Put the fronts in postorder, so that a stack can pass on their updates, and number their pivots in that order."""
    cdef int* places = filled_ints(self.arena, self.n_fronts, 0)
    cdef int* free_ends = ints(self.arena, self.n_fronts)
    cdef Front* fronts = <Front*>take(self.arena, self.n_fronts * sizeof(Front))
    cdef Front* front
    cdef int i, parent, rank = 0, root = self.n_fronts - 1
    for i in range(root):  # `places` first counts each front's descendants
        places[self.fronts[i].parent] += places[i] + 1
    free_ends[root], fronts[root] = root, self.fronts[root]
    for i in range(root - 1, -1, -1):
        parent = self.fronts[i].parent
        free_ends[i] = free_ends[parent] - 1
        free_ends[parent], places[i] = free_ends[i] - places[i], free_ends[i]
        fronts[places[i]] = self.fronts[i]
        fronts[places[i]].parent = places[parent]
    for front in fronts[:self.n_fronts]:
        rank += front.n_pivots
        front.first = rank
    for i in range(self.n_nodes):
        front = fronts + places[front_of(self, i)]
        ranks[i] = front.first = front.first - 1
    self.fronts = fronts
    return 0
