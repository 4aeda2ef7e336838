"""Solves with a weighted Laplacian by eliminating one node after another. The contract is in laplacians.pxd.

Eliminating a node joins its neighbours by new conductances, and its pivot is the sum of its own. Nothing is subtracted
(Grassmann, Taksar and Heyman, 1985), so the factor is accurate however much the conductances differ in size.

Nodes with two edges go first. The others go in their given order if the graph is narrow, and else by minimum degree.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from sparsemap._ext.base.memory cimport Arena, doubles, ints, spend, take
from sparsemap._ext.base.vectors cimport (
    Bits,
    Lanes,
    dot,
    fill,
    lane_sum,
    load,
    lowest_bit,
    plus,
    plus_product,
    splat,
    store,
    vectorised,
)


# For each node, a list of the edges that have it as their tail, or as their head.
cdef struct EdgeLists:
    int* first
    int* following


cdef struct Graph:
    Edge* edges  # tail < head
    int n_edges, n_nodes
    double* x
    EdgeLists leaving


cdef inline int* filled_ints(Arena* arena, size_t n, int byte) except NULL nogil:
    return <int*>memset(ints(arena, n), byte, n * sizeof(int))


cdef int list_edges(const Graph* graph, bint by_head, EdgeLists* lists, Arena* arena) except -1 nogil:
    cdef int* first = filled_ints(arena, graph.n_nodes, -1)
    cdef int* following = ints(arena, graph.n_edges)
    cdef int i, node
    for i in range(graph.n_edges):
        node = graph.edges[i].head if by_head else graph.edges[i].tail
        following[i], first[node] = first[node], i
    lists[0] = EdgeLists(first, following)
    return 0


cdef int renumber(Graph* graph, const int* numbers, int n_nodes, Arena* arena) except -1 nogil:
    """Nodes with a negative number go, and so do loops. The graph gets a new `x`."""
    cdef double* x = doubles(arena, n_nodes + 1) + 1
    cdef Edge* edges = graph.edges
    cdef int i, tail, head, count = 0
    for i in range(graph.n_nodes):
        x[numbers[i]] = graph.x[i]
    for i in range(graph.n_edges):
        tail, head = numbers[edges[i].tail], numbers[edges[i].head]
        edges[count] = Edge(min(tail, head), max(tail, head), edges[i].resistance)
        count += tail != head
    graph.n_edges, graph.n_nodes, graph.x = count, n_nodes, x
    return list_edges(graph, False, &graph.leaving, arena)


cdef void read_back(const Graph* graph, const int* numbers, double* x, int n_nodes) noexcept nogil:
    """Undo `renumber` for the potentials."""
    cdef int i
    for i in range(n_nodes):
        x[i] = graph.x[numbers[i]]


include "laplacian/series.pxi"
include "laplacian/frontal.pxi"
include "laplacian/minimum_degree.pxi"
include "laplacian/multifrontal.pxi"


cdef int solve_laplacian(Edge* edges, int n_edges, double* x, int n_nodes, Workspace* space) except -1 nogil:
    cdef Arena mark = space.temp
    cdef Graph graph = Graph(edges, n_edges, n_nodes, x, EdgeLists(NULL, NULL))
    cdef int* numbers = ints(&space.temp, n_nodes)
    cdef Series* series = <Series*>take(&space.temp, n_nodes * sizeof(Series))
    cdef int n_series = eliminate_series(&graph, series, numbers, &space.temp)
    renumber(&graph, numbers, n_nodes - n_series, &space.temp)
    cdef bint solved = solve_frontally(&graph, space) or solve_multifrontally(&graph, space)
    read_back(&graph, numbers, x, n_nodes)
    restore_series(series, n_series, x)
    space.temp = mark
    return solved


cdef int order_by_degree(Edge* edges, int n_edges, int n_nodes, int* ranks, Workspace* space) except -1 nogil:
    cdef Arena mark = space.temp
    cdef Graph graph = Graph(edges, n_edges, n_nodes, NULL, EdgeLists(NULL, NULL))
    cdef Ordering ordering
    find_fronts(&ordering, &graph, space)
    rank_nodes(&ordering, ranks)
    space.temp = mark
    return 0
