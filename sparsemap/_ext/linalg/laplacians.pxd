# The potentials of an electrical network: a linear solve with a graph's weighted Laplacian.

from sparsemap._ext.base.memory cimport Workspace


# It carries (potential of tail - potential of head) / resistance from its tail to its head.
cdef struct Edge:
    int tail, head
    double resistance


# `x` holds the current that enters at each node, which must add up to zero in each connected component. It is replaced
# by the potentials, and one node of each component gets zero. The edges are overwritten; loops and repeats are allowed.
# It is fastest if neighbours have close numbers. Returns 0, with `x` spoilt, if the factor would be too large.
cdef int solve_laplacian(Edge* edges, int n_edges, double* x, int n_nodes, Workspace* space) except -1 nogil

# Each node's place in an order of elimination that makes few new edges. Only the edges' ends are read.
cdef int order_by_degree(Edge* edges, int n_edges, int n_nodes, int* ranks, Workspace* space) except -1 nogil
