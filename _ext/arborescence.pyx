"""Chu-Liu/Edmonds in O(n^2): grow a path of best incoming arcs, and contract each cycle that it closes.

A node is a word or a contracted cycle. Its row holds the best arc into it from each word, so only rows are
ever merged, by vector loops. For a single root, the root arc is taken only when no other arc is left, which
needs no large constant and so costs no accuracy.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from sparsemap._ext.vectors cimport largest, position_of, vectorised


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


cdef bint best_arborescence(const double* scores, int n, bint single_root, int* heads, void* scratch) noexcept nogil:
    cdef Search search
    cdef int word, index, member, entered, head, n_roots = 0
    cdef double gain, best
    search.n, search.n_nodes, search.n_members, search.rows = n, n, 0, <double*>scratch
    search.nodes = <Node*>(search.rows + 2 * search.n * n)
    search.depth = <int*>(search.nodes + 2 * n)
    search.path, search.members = search.depth + n, search.depth + 2 * n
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
    return True
