"""Sorts a directed graph topologically (Kahn, 1962), and lists the edges into each node."""


cdef struct Dag:
    int n_nodes, n_edges
    int longest  # the most edges on a path
    int most_edges  # into one node
    int* ranks  # for each of the caller's nodes, its place in the order; all else counts nodes by their ranks
    int* starts  # the edges into node v are those from starts[v] to starts[v + 1] in the next two arrays
    int* tails
    int* parts  # the caller's numbers for them


cdef inline size_t dag_memory(size_t n_nodes, size_t n_edges) noexcept nogil:
    return (6 * n_nodes + 3 * n_edges + 2) * sizeof(int)


cdef int sort_graph(Dag* dag, const int* ends, int n_edges, int n_nodes, int* memory) noexcept nogil:
    """`ends` holds each edge's tail and head. Returns -1, or a node that a cycle leads to, with `dag` unfinished.

    The order is breadth first, which keeps the two ends of an edge close.
    """
    dag.n_nodes, dag.n_edges, dag.longest, dag.most_edges = n_nodes, n_edges, 0, 0
    dag.ranks, dag.starts, dag.tails = memory, memory + n_nodes, memory + 2 * n_nodes + 2
    dag.parts = dag.tails + n_edges
    cdef int* following = dag.parts + n_edges
    cdef int* first = following + n_edges
    cdef int* waiting = first + n_nodes  # for each node, its edges from nodes that have no rank yet
    cdef int* depths = waiting + n_nodes
    cdef int* order = depths + n_nodes
    cdef int edge, node, head, rank = 0, count = 0
    memset(memory, 0, dag_memory(n_nodes, n_edges))
    memset(first, -1, n_nodes * sizeof(int))
    for edge in range(n_edges - 1, -1, -1):
        following[edge], first[ends[2 * edge]] = first[ends[2 * edge]], edge
        waiting[ends[2 * edge + 1]] += 1
    for node in range(n_nodes):
        dag.ranks[node] = -1
        if not waiting[node]:
            order[count], count = node, count + 1
    while rank < count:
        node = order[rank]
        dag.ranks[node], dag.longest, edge, rank = rank, max(dag.longest, depths[node]), first[node], rank + 1
        while edge >= 0:
            head, edge = ends[2 * edge + 1], following[edge]
            depths[head], waiting[head] = depths[node] + 1, waiting[head] - 1
            if not waiting[head]:
                order[count], count = head, count + 1
    for node in range(n_nodes):
        if waiting[node]:
            return node
    for edge in range(n_edges):
        dag.starts[dag.ranks[ends[2 * edge + 1]] + 2] += 1
    for rank in range(n_nodes):
        dag.most_edges = max(dag.most_edges, dag.starts[rank + 2])
        dag.starts[rank + 2] += dag.starts[rank + 1]
    for edge in range(n_edges):
        rank = dag.ranks[ends[2 * edge + 1]] + 1
        dag.tails[dag.starts[rank]], dag.parts[dag.starts[rank]] = dag.ranks[ends[2 * edge]], edge
        dag.starts[rank] += 1
    return -1


cdef list cycle_before(const Dag* dag, const int* ends, int node):
    """After a sort that failed: each node without a rank has a predecessor without one. Returns a cycle's nodes."""
    cdef int edge
    cdef dict seen = {}, predecessors = {}
    for edge in range(dag.n_edges):
        if dag.ranks[ends[2 * edge]] < 0:
            predecessors[ends[2 * edge + 1]] = ends[2 * edge]
    while node not in seen:
        seen[node], node = len(seen), predecessors[node]
    return list(reversed(list(seen)[seen[node]:]))
