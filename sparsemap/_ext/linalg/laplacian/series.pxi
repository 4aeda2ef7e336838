"""Two resistances in series act as their sum. On a sparse flow this removes nearly every node."""


# The node's potential is `rise` plus a mix of those on its two sides.
cdef struct Series:
    int node, before, after
    double share  # of the one before
    double rise


cdef struct Incidence:
    int degree
    int[2] edges


cdef int eliminate_series(Graph* graph, Series* series, int* numbers, Arena* arena) except -1 nogil:
    """Returns how many nodes went. They get the number -1, and the others new ones. A spare edge becomes a loop."""
    cdef size_t size = graph.n_nodes * sizeof(Incidence)
    cdef Incidence* nodes = <Incidence*>memset(take(arena, size), 0, size)
    cdef Incidence* end
    cdef Edge* edges = graph.edges
    cdef double* x = graph.x
    cdef double share, total
    cdef int i, first, second, before, after, count = 0
    for i in range(graph.n_edges):
        end = nodes + edges[i].tail
        end.edges[end.degree & 1], end.degree = i, end.degree + 1
        end = nodes + edges[i].head
        end.edges[end.degree & 1], end.degree = i, end.degree + 1
    for i in range(graph.n_nodes):
        first, second = nodes[i].edges[0], nodes[i].edges[1]
        if nodes[i].degree != 2 or first == second:
            numbers[i] = i - count
            continue
        before, after = edges[first].tail ^ edges[first].head ^ i, edges[second].tail ^ edges[second].head ^ i
        total = edges[first].resistance + edges[second].resistance
        share = edges[second].resistance / total
        series[count] = Series(i, before, after, share, x[i] * share * edges[first].resistance)
        x[before] += x[i] * share
        x[after] += x[i] * (edges[first].resistance / total)
        edges[first], edges[second].tail, edges[second].head = Edge(before, after, total), i, i
        nodes[after].edges[nodes[after].edges[1] == second] = first
        numbers[i], count = -1, count + 1
    return count


cdef void restore_series(const Series* series, int count, double* x) noexcept nogil:
    cdef int i
    cdef double after
    for i in range(count - 1, -1, -1):
        after = x[series[i].after]
        x[series[i].node] = after + (series[i].share * (x[series[i].before] - after) + series[i].rise)
