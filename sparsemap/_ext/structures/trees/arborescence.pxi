"""The best dependency tree, by the algorithm of Chu and Liu (1965) and Edmonds (1967).

It grows a path of best incoming arcs, and contracts each cycle that this closes, in O(n^2) as in Tarjan (1977).
A node is a word or a contracted cycle. Its row holds the best arc into it from each word, so only rows are
ever merged, by vector loops. For a single root, the root arc is taken only when no other arc is left, which
needs no large constant and so costs no accuracy.

Scores are [dependent, head], with the root arc on the diagonal; in `heads` the root's children head themselves.
"""


cdef struct Node:
    double from_root
    double best  # the score of the chosen arc
    int head  # of the chosen arc; -1 is the root
    int first_member
    int last_member


cdef struct Search:
    Py_ssize_t n
    int n_nodes
    Node* nodes
    double* rows
    int* depth  # for each word, the place on the path of the node that holds it, or -1
    int* path  # all paths so far, end to end
    int* members  # of each cycle in turn
    int n_members


cdef size_t arborescence_scratch(size_t n) noexcept nogil:
    return 2 * n * (n * sizeof(double) + sizeof(Node)) + 4 * n * sizeof(int)


cdef inline void contract(Search* search, int start, int end) noexcept nogil:
    """Replace path[start:end] with one node."""
    cdef Py_ssize_t word, n = search.n
    cdef Node* cycle = search.nodes + search.n_nodes
    cdef double* row = search.rows + search.n_nodes * n
    cdef int* depth = search.depth
    cdef const double* first = search.rows + search.path[start] * n
    cdef const double* other
    cdef double best, first_best = search.nodes[search.path[start]].best
    cdef int member
    cycle.from_root, cycle.first_member = -INFINITY, search.n_members
    for member in search.path[start:end]:
        search.members[search.n_members] = member
        search.n_members += 1
        cycle.from_root = max(cycle.from_root, search.nodes[member].from_root - search.nodes[member].best)
    for member in search.path[start + 1:end]:
        other, best = search.rows + member * n, search.nodes[member].best
        for word in range(n):
            row[word] = max(first[word] - first_best, other[word] - best) if depth[word] < start else -INFINITY
        first, first_best = row, 0
    for word in range(n):
        depth[word] = min(depth[word], start)
    cycle.last_member, search.path[start] = search.n_members, search.n_nodes
    search.n_nodes += 1


cdef vectorised choose_arcs(Search* search, bint single_root, int* n_roots) noexcept nogil:
    """Sets n_roots to -1 if a node has no incoming arc."""
    cdef int word, head, base, end = 0, n = search.n
    cdef Node* node
    cdef const double* row
    for word in range(n):
        base, head = end, word
        while head >= 0 and (search.depth[head] < 0 or search.depth[head] >= base):
            if search.depth[head] < 0:
                search.depth[head], search.path[end] = end, head
                end += 1
            else:
                contract(search, search.depth[head], end)
                end = search.depth[head] + 1
            node, row = search.nodes + search.path[end - 1], search.rows + search.path[end - 1] * search.n
            node.best = largest(row, n)
            if node.best == -INFINITY or (node.from_root >= node.best and not single_root):
                node.best, head = node.from_root, -1
                if node.best == -INFINITY:
                    n_roots[0] = -1
                    return
                n_roots[0] += 1
            else:
                head = position_of(row, n, node.best)
            node.head = head


cdef inline Search search_in(void* scratch, int n) noexcept nogil:
    cdef Node* nodes = <Node*>(<double*>scratch + 2 * <size_t>n * n)
    cdef int* depth = <int*>(nodes + 2 * n)
    return Search(n, n, nodes, <double*>scratch, depth, depth + n, depth + 2 * n, 0)


# Returns False if no tree has a finite score.
cdef bint best_arborescence(const double* scores, int n, bint single_root, int* heads, void* scratch) noexcept nogil:
    cdef Search search = search_in(scratch, n)
    cdef int word, index, member, entered, head, n_roots = 0
    cdef double gain, best
    memcpy(search.rows, scores, search.n * n * sizeof(double))
    for word in range(n):
        search.nodes[word].from_root, search.depth[word] = scores[word * (search.n + 1)], -1
        search.rows[word * (search.n + 1)] = -INFINITY
    choose_arcs(&search, single_root, &n_roots)
    if n_roots < 0 or (single_root and n_roots > 1):
        return False
    # The arc into a cycle replaces the arc of the member that it enters.
    for index in range(search.n_nodes - 1, n - 1, -1):
        head, best, entered = search.nodes[index].head, -INFINITY, index
        for member in search.members[search.nodes[index].first_member:search.nodes[index].last_member]:
            gain = search.nodes[member].from_root if head < 0 else search.rows[member * search.n + head]
            gain -= search.nodes[member].best
            entered, best = member if gain > best else entered, max(best, gain)
        search.nodes[entered].head = head
    for word in range(n):
        heads[word] = word if search.nodes[word].head < 0 else search.nodes[word].head
    search.depth[0] = search.n_nodes  # for bound_head_regrets
    return True


cdef void reduce_scores(const Search* search, const double* scores, double* reduced, int* parent) noexcept nogil:
    """An arc's score less the chosen arcs of all nodes that it enters. A tree loses at least that by using it."""
    cdef Py_ssize_t word, head, n = search.n
    cdef int node, member, top, n_nodes = search.depth[0]
    cdef double* row
    cdef double outer, from_root
    memset(parent, -1, n_nodes * sizeof(int))
    for node in range(n, n_nodes):
        for member in search.members[search.nodes[node].first_member:search.nodes[node].last_member]:
            parent[member] = node
    # From the top down, each row becomes the sum of the chosen arcs of the nodes that an arc from each word enters.
    for node in range(n_nodes - 1, -1, -1):
        top, row = parent[node], search.rows + node * n
        for head in range(n):
            outer = search.rows[top * n + head] if top >= 0 else 0
            row[head] = search.nodes[node].best + outer if row[head] > -INFINITY else 0
        from_root = search.nodes[top].from_root if top >= 0 else 0
        search.nodes[node].from_root = search.nodes[node].best + from_root
    for word in range(n):
        for head in range(n):
            reduced[word * n + head] = scores[word * n + head] - search.rows[word * n + head]
        reduced[word * (n + 1)] = scores[word * (n + 1)] - search.nodes[word].from_root


# Then, from the same scratch: for each word, a lower bound on the score that is lost by giving it another head.
cdef int bound_head_regrets(
    const double* scores, int n, const int* heads, void* scratch, double* regrets, Arena* arena
) except -1 nogil:
    """Without its arc, a word needs another, and so does its whole subtree."""
    cdef Search search = search_in(scratch, n)
    cdef double* reduced = doubles(arena, <size_t>n * n)  # each row comes to cover the arcs into a subtree
    cdef double* from_root = doubles(arena, n)
    cdef int* waiting = <int*>memset(ints(arena, n), 0, n * sizeof(int))  # children
    cdef double* row
    cdef double* above
    cdef double own
    cdef Py_ssize_t i, word, leaf, head
    reduce_scores(&search, scores, reduced, ints(arena, 2 * n))
    for word in range(n):
        row = reduced + word * n
        row[heads[word]] = -INFINITY
        regrets[word], from_root[word], row[word] = -largest(row, n), row[word], INFINITY  # marks the subtree's words
        waiting[heads[word]] += heads[word] != word
    for leaf in range(n):
        word = leaf
        while waiting[word] == 0:
            row, head, own, waiting[word] = reduced + word * n, heads[word], from_root[word], -1
            for i in range(n):
                own = max(own, row[i] if row[i] < INFINITY else -INFINITY)
            regrets[word] = max(regrets[word], -own)
            if head != word:
                above, from_root[head] = reduced + head * n, max(from_root[head], from_root[word])
                for i in range(n):
                    above[i] = max(above[i], row[i])
                word, waiting[head] = head, waiting[head] - 1
    return 0
