"""An interior-point method for SparseMAP over the paths of an acyclic network. The contract is in flows.pxd.

The steps are those of Mehrotra (On the implementation of a primal-dual interior point method, 1992). Each solves for
the nodes' potentials, by a weighted Laplacian that is banded where arcs are short. Their number hardly depends on the
size of the face, which is what slows the active set. An interior point has no exact zeros, so the last steps treat the
arcs in use as free and the others as absent.
"""

from libc.math cimport fabs
from libc.string cimport memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.base.memory cimport doubles, ints, spend, take
from sparsemap._ext.base.vectors cimport dot, fill, largest, vectorised
from sparsemap._ext.linalg.faces cimport FREE, add_variable, close_cell
from sparsemap._ext.linalg.sparse cimport SparseMatrix, append, close_row, reserve

include "laplacian.pxi"
include "flow_face.pxi"


cdef int keep_paths(Arc* arcs, int n_arcs, int n_nodes, int* numbers) noexcept nogil:
    """Drop the dead ends, and return how many arcs stay. A node's number becomes 3 if it is on a path."""
    cdef int i, count = 0
    memset(numbers, 0, n_nodes * sizeof(int))
    numbers[0], numbers[n_nodes - 1] = 1, 2
    for i in range(n_arcs):
        numbers[arcs[i].head] |= numbers[arcs[i].tail] & 1
    for i in range(n_arcs - 1, -1, -1):
        numbers[arcs[i].tail] |= numbers[arcs[i].head] & 2
    for i in range(n_arcs):
        arcs[count] = arcs[i]
        count += numbers[arcs[i].tail] & numbers[arcs[i].head] == 3
    return count


cdef int open_network(Network* network, Arc* arcs, int n_arcs, int n_nodes, Workspace* space) except -1 nogil:
    cdef Arena mark = space.temp
    cdef int* numbers = ints(&space.temp, n_nodes)
    cdef Py_ssize_t i, count = keep_paths(arcs, n_arcs, n_nodes, numbers)
    cdef double* vectors = doubles(&space.item, 4 * count)
    network[0] = Network(0, count, arcs, vectors, vectors + count, vectors + 2 * count, vectors + 3 * count, NULL, 0, 0)
    for i in range(n_nodes):
        numbers[i], network.n_nodes = network.n_nodes, network.n_nodes + (numbers[i] == 3)
    network.firsts = ints(&space.item, network.n_nodes)
    for i in range(network.n_nodes):
        network.firsts[i] = i
    for i in range(count):
        arcs[i].tail, arcs[i].head = numbers[arcs[i].tail], numbers[arcs[i].head]
        network.firsts[arcs[i].head] = min(network.firsts[arcs[i].head], arcs[i].tail)
        network.flows[i] = tuning.FIRST_FLOW
        network.slopes[i] = arcs[i].score - arcs[i].weight * tuning.FIRST_FLOW
        network.slacks[i] = max(-network.slopes[i], 0.0) + tuning.FIRST_SLACK
    for i in range(network.n_nodes):
        network.envelope += i - network.firsts[i]
    space.temp = mark
    return 0


cdef double find_direction(
    const Laplacian* laplacian, const double* flows, const double* pulls, double* moves, double* drops
) noexcept nogil:
    """Find the moves conductance * (pull + drop in potential) that make a flow. Returns the largest imbalance met."""
    cdef const Network* network = laplacian.network
    cdef const Arc* arcs = network.arcs
    cdef double* potentials = laplacian.potentials
    cdef double amount, imbalance = 0
    cdef Py_ssize_t i
    fill(potentials, network.n_nodes, 0)
    potentials[0], potentials[network.n_nodes - 1] = 1, -1
    for i in range(network.n_arcs):
        amount = flows[i] + laplacian.conductances[i] * pulls[i]
        potentials[arcs[i].tail] -= amount
        potentials[arcs[i].head] += amount
    for i in range(network.n_nodes):
        imbalance = max(imbalance, fabs(potentials[i]))
    solve_laplacian(laplacian)
    for i in range(network.n_arcs):
        drops[i] = potentials[arcs[i].tail] - potentials[arcs[i].head]
        moves[i] = laplacian.conductances[i] * (pulls[i] + drops[i])
    return imbalance


# The vectors of one step, each with a number for each arc.
cdef struct Step:
    double* inverse_flows
    double* aims  # for flow times slack, over the flow
    double* pulls
    double* drops
    double* flow_moves
    double* slack_moves
    double* spare


cdef vectorised aim_step(const Laplacian* laplacian, const Step* step, double* length) noexcept nogil:
    """Find the moves, and the longest step along them that keeps flows and slacks positive, up to 1."""
    cdef const Network* network = laplacian.network
    cdef const double* slacks = network.slacks
    cdef double* slack_moves = step.slack_moves
    cdef double* shares = step.spare
    cdef double share
    cdef Py_ssize_t i, count = network.n_arcs
    for i in range(count):
        step.pulls[i] = network.slopes[i] + step.aims[i]
    find_direction(laplacian, network.flows, step.pulls, step.flow_moves, step.drops)
    for i in range(count):
        share = step.flow_moves[i] * step.inverse_flows[i]
        slack_moves[i] = step.aims[i] - slacks[i] * (1 + share)
        shares[i] = max(-share, -slack_moves[i] / slacks[i])
    length[0] = 1 / max(largest(shares, count), 1.0)


cdef vectorised take_step(Laplacian* laplacian, const Step* step, double mean) noexcept nogil:
    """A predictor aims at flow times slack = 0. How far it gets sets the aim of the corrector."""
    cdef const Network* network = laplacian.network
    cdef double* flows = network.flows
    cdef double* slacks = network.slacks
    cdef double length, aim
    cdef Py_ssize_t i, count = network.n_arcs
    fill(step.aims, count, 0)
    aim_step(laplacian, step, &length)
    for i in range(count):
        step.spare[i], step.pulls[i] = flows[i] + length * step.flow_moves[i], slacks[i] + length * step.slack_moves[i]
    aim = dot(step.spare, step.pulls, count) / (count * mean)
    aim = mean * aim * aim * aim
    for i in range(count):
        step.aims[i] = (aim - length * step.flow_moves[i] * step.slack_moves[i]) * step.inverse_flows[i]
    aim_step(laplacian, step, &length)
    length *= tuning.BOUNDARY_SHARE
    for i in range(count):
        flows[i] += length * step.flow_moves[i]
        slacks[i] += length * step.slack_moves[i]
    for i in range(count):
        network.slopes[i] += length * (step.drops[i] - network.arcs[i].weight * step.flow_moves[i])


cdef int approach(Network* network, double target, Workspace* space) except -1 nogil:
    cdef Arena mark = space.temp
    cdef Py_ssize_t i, count = network.n_arcs
    cdef double* vectors = doubles(&space.temp, 7 * count)
    cdef Step step = Step(
        vectors, vectors + count, vectors + 2 * count, vectors + 3 * count, vectors + 4 * count, vectors + 5 * count,
        vectors + 6 * count,
    )
    cdef Laplacian laplacian
    cdef double mean = dot(network.flows, network.slacks, count) / count
    open_laplacian(&laplacian, network, &space.temp)
    while mean > target and network.steps < tuning.INTERIOR_STEPS:
        for i in range(count):
            step.inverse_flows[i] = 1 / network.flows[i]
            laplacian.conductances[i] = 1 / (
                network.arcs[i].weight + network.slacks[i] * step.inverse_flows[i] + tolerances.INTERIOR_DAMPING
            )
        factor_laplacian(&laplacian, space)
        take_step(&laplacian, &step, mean)
        network.steps += 1
        mean = dot(network.flows, network.slacks, count) / count
    space.temp = mark
    return mean <= target


cdef int solve_on_support(Laplacian* laplacian, Workspace* space) except -1 nogil:
    """Proximal steps, since extra parts have no curvature. Returns whether the result is balanced at every node."""
    cdef const Network* network = laplacian.network
    cdef Py_ssize_t i, _step, count = network.n_arcs
    cdef double* slopes = <double*>memcpy(doubles(&space.temp, count), network.slopes, count * sizeof(double))
    cdef double* moves = doubles(&space.temp, count)
    cdef double* drops = doubles(&space.temp, count)
    factor_laplacian(laplacian, space)
    for i in range(count):
        network.exact[i] = network.flows[i] if laplacian.conductances[i] else 0
    for _step in range(tolerances.POLISHING_STEPS):
        find_direction(laplacian, network.exact, slopes, moves, drops)
        for i in range(count):
            network.exact[i] += moves[i]
            slopes[i] += drops[i] - network.arcs[i].weight * moves[i]
    # What is left of the slopes is rounding error, so one more step mends only the balance.
    fill(slopes, count, 0)
    find_direction(laplacian, network.exact, slopes, moves, drops)
    for i in range(count):
        network.exact[i] += moves[i]
    return find_direction(laplacian, network.exact, slopes, moves, drops) <= tolerances.LEAST_TIE


cdef int polish(Network* network, Workspace* space) except -1 nogil:
    cdef Arena mark = space.temp
    cdef Laplacian laplacian
    cdef Py_ssize_t i, _attempt
    cdef bint found = False
    open_laplacian(&laplacian, network, &space.temp)
    for i in range(network.n_arcs):
        laplacian.conductances[i] = seems_in_use(network, i) / (network.arcs[i].weight or tolerances.POLISHING_DAMPING)
    for _attempt in range(tuning.POLISHINGS):
        if found or not solve_on_support(&laplacian, space):
            break
        found = True
        for i in range(network.n_arcs):
            if network.exact[i] < -tolerances.LEAST_TIE:
                found, laplacian.conductances[i] = False, 0
            if network.exact[i] < tolerances.LEAST_TIE:
                network.exact[i] = 0
    space.temp = mark
    return found
