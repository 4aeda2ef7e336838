# SparseMAP over the paths of an acyclic network whose arcs are listed. flows.pyx explains the method.
#
# A mixture of paths is a flow x >= 0 of one unit from the first node to the last. The problem is to maximise
# sum(score x - weight x^2 / 2) over the arcs. An arc with a weight of zero is an extra part.

from sparsemap._ext.base.memory cimport Arena, Workspace
from sparsemap._ext.linalg.faces cimport Face


cdef struct Arc:
    int tail, head  # tail < head
    int part  # the owner's number for it
    double score, weight


cdef struct Network:
    int n_nodes, n_arcs
    Arc* arcs  # each comes after all those that lead into its tail
    double* flows  # the interior point, which is positive and need not be a flow yet
    double* slacks  # the multipliers of x >= 0, which are positive too
    double* slopes  # score - weight * flow + the tail's potential - the head's
    double* exact  # what `polish` found
    int* firsts  # for each node, its first neighbour, or itself if that is earlier
    double envelope  # the entries of the Cholesky factor
    int steps


# Take over the arcs, less those on no path from node 0 to the last, and number the nodes that are left.
cdef int open_network(Network* network, Arc* arcs, int n_arcs, int n_nodes, Workspace* space) except -1 nogil

# Step until flow times slack is under `target` on average. Returns 0 if the steps do not get there.
cdef int approach(Network* network, double target, Workspace* space) except -1 nogil

# Solve exactly on the arcs that seem to be in use. Returns whether that gave a flow, which may still not be optimal.
cdef int polish(Network* network, Workspace* space) except -1 nogil

# Add the face of the exact flow. `positions` has one for each arc.
cdef int add_flow_face(const Network* network, Face* face, const int* positions, Arena* arena) except -1 nogil


cdef inline bint seems_in_use(const Network* network, Py_ssize_t arc) noexcept nogil:
    return network.flows[arc] > network.slacks[arc]
