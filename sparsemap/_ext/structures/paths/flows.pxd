# SparseMAP over the paths of an acyclic network. flows.pyx explains the method.
#
# A mixture of paths is a flow x >= 0 of one unit from the source to the target. The problem is to maximise the sum over
# the arcs of score * x - x^2 / 2, where only the arcs that stand for penalised parts have the second term.
#
# The arcs are never all listed. A structure gives its own dynamic program, and names the arcs into a node on request.

from sparsemap._ext.model.program cimport Program
from sparsemap._ext.model.scope cimport Scope


cdef enum:
    NO_PART = -2147483647


cdef struct Arc:
    int tail
    int part  # or ~index for an extra part, or NO_PART
    double score
    double reach  # the tail's value plus the score, less the toll for a penalised part


# A node whose value is given.
cdef struct Pin:
    int node
    int n_arcs  # into it, where the solver knows that
    double value


# Each structure has a struct that starts with this one. Arcs lead from lower nodes to higher ones.
cdef struct Network:
    # Find each node's *value*, the best reach of an arc into it, but for the pinned nodes. The pins rise from the
    # source, and end with one past the target.
    void (*relax)(Network* self, const Pin* pins) noexcept nogil
    # After that: write the arcs into the node, always in the same order, and return their count.
    int (*list_arcs)(const Network* self, int node, Arc* arcs) noexcept nogil
    int source, target
    int most_arcs  # into one node
    double cost  # of `relax`, in operations
    double few_steps  # the active set is faster if it needs fewer than this

    # Whoever calls `relax` sets these.
    const double* scores
    double toll


# For `Structure.describe`: add the factor as one block. The network must live as long as the item.
cdef int describe_flow(Program* program, Scope* scope, Network* network) except -1 nogil


cdef inline void relax_from_source(Network* network, const double* scores) noexcept nogil:
    """Each node's value becomes the score of the best path to it."""
    cdef Pin[2] pins
    pins[0], pins[1] = Pin(network.source, 0, 0), Pin(network.target + 1, 0, 0)
    network.scores, network.toll = scores, 0
    network.relax(network, pins)
