"""A projected Newton method for SparseMAP over the paths of an acyclic network. The contract is in flows.pxd.

It keeps a flow, and a *potential* for each node that the flow visits. An arc's *slope* is the objective's derivative
along it, plus its tail's potential, less its head's. At the optimum, slopes are zero in use and not positive elsewhere.

Each round has two halves. Pricing finds *detours*: paths that leave the flow and rejoin it with a positive total slope,
their *gain*. A Newton step then solves the problem on the flow's arcs and those detours, as if flows could be negative,
and is projected back to a true flow. Many arcs enter and leave in one round. So the number of rounds hardly depends on
the size of the face, which is what slows the active set.
"""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from sparsemap._ext.active_set.active_set cimport new_active_set
from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.base.memory cimport Arena, doubles, enlarged, ints, spend, take
from sparsemap._ext.base.vectors cimport Bits, fill, lowest_bit
from sparsemap._ext.linalg.faces cimport FREE, Face, add_variable, close_cell
from sparsemap._ext.linalg.laplacians cimport Edge, solve_laplacian
from sparsemap._ext.linalg.sparse cimport SparseMatrix, append, close_row, reserve
from sparsemap._ext.model.program cimport Block, add_solver_block
from sparsemap._ext.model.scope cimport INFEASIBLE, SOLVED, STOPPED, Projector, new_projector
from sparsemap._ext.oracle cimport Shape


# An arc in use, or on a detour.
cdef struct Link:
    int tail, head  # as places in the list of nodes
    int part
    int place  # among the network's arcs into its head
    double flow  # or DROPPED
    double slope


cdef enum:
    DROPPED = -1


# The nodes and links that a step works on. Both are listed from the target back to the source, links by their heads.
cdef struct Support:
    Link* links
    Pin* nodes  # each with its potential
    int n_links, n_nodes
    int link_room, node_room


# What pricing knows of a node of the network, before its sweep gets there and after.
cdef union Visit:
    float allowance
    int place


cdef struct Solver:
    Projector base
    Projector* active_set  # NULL if the support holds the answer
    Network* network
    Support support, spare
    double mean_flow  # of the links that have any
    double tie  # slopes under this count as zero
    bint is_exact  # the flow is optimal, and not just within the caller's tolerance

    # See flow_pricing.pxi.
    Bits* marks  # a bit for each node that the sweep has yet to visit, counted from the target
    Visit* visits
    Arc* arcs  # into one node

    # See flow_steps.pxi.
    double damping, resolution, caution


include "flow_pricing.pxi"
include "flow_tolls.pxi"
include "flow_steps.pxi"
include "flow_face.pxi"


cdef int measure_gap(Solver* self) except -1 nogil:
    """The best path's score under the gradient, less the flow's."""
    cdef Network* network = self.network
    cdef const Support* support = &self.support
    cdef Arena mark = self.base.space.temp
    cdef const double* scores = network.scores
    cdef size_t size = <size_t>self.base.scope.shape.rows * self.base.scope.shape.cols * sizeof(double)
    cdef double* gradient = <double*>memcpy(take(&self.base.space.temp, size), scores, size)
    cdef double total = support.nodes.value
    cdef const Link* link
    for link in support.links[:support.n_links]:
        if link.flow > 0:
            total += link.slope * link.flow
            if link.part >= 0:
                gradient[link.part] -= link.flow
    relax_from_source(network, gradient)
    self.base.gap = max(best_total(self) - total, 0.0)
    network.scores, self.base.space.temp = scores, mark
    return 0


cdef int solve_as_flow(Solver* self, Doubt doubt) except -1 nogil:
    """From the best path."""
    cdef Outcome outcome = Outcome(1, True)
    cdef Toll toll
    cdef double gain
    open_toll(&toll, doubt.lead, self.support.n_links)
    self.damping, self.resolution = tuning.FIRST_DAMPING, 1
    while self.base.iterations < tuning.FLOW_ROUNDS:
        gain = add_detours(self, toll.level)
        if self.tie > tolerances.COARSEST_FLOW_TIE:
            break
        if gain <= self.tie and outcome.is_stationary:
            self.is_exact, outcome.quality = toll.level == 0, 1
            if self.is_exact:
                self.base.gap = 0
                return SOLVED
        elif not take_step(self, gain, &outcome):
            break
        elif self.base.tolerance > tolerances.STUCK_GAP:
            measure_gap(self)
            if self.base.gap <= self.base.tolerance:
                return SOLVED
        adapt_toll(&toll, outcome.quality, gain, self.mean_flow)
    return STOPPED


cdef int run_active_set(Solver* self, const double* scores, double* marginals, long long limit) except -1 nogil:
    cdef Projector* base = &self.base
    if self.active_set == NULL:
        self.active_set = &new_active_set(base.scope, base.space, base.weights).base
    cdef Projector* solver = self.active_set
    solver.tolerance, solver.limit, solver.listing = base.tolerance, limit, base.listing
    solver.map_only, solver.alone = base.map_only, base.alone
    cdef int status = solver.project(solver, scores, marginals)
    base.iterations, base.gap = base.iterations + solver.iterations, solver.gap
    if status == SOLVED and base.listing.wanted:
        base.scope.described = False  # so the driver knows that the structures are listed
    return status


cdef int try_active_set(Solver* self, const double* scores, double* marginals, Doubt doubt) except -1 nogil:
    """A step of the active set costs far less than a round, so it is faster where a few paths are enough."""
    cdef const Shape* shape = &self.base.scope.shape
    cdef double few = self.network.few_steps * min(sqrt(tuning.CHEAP_NETWORK / self.network.cost), 1.0)
    cdef double doubtful = tuning.STEPS_PER_DOUBT * doubt.choices * (1 - doubt.lead)
    if doubtful > few * doubt.lead and shape.rows * shape.cols > few:
        return STOPPED
    cdef int status = run_active_set(self, scores, marginals, <long long>(tuning.FEW_STEPS_OVERRUN * few))
    if status == STOPPED:
        self.active_set, self.base.iterations = NULL, 0
    return status


cdef int project(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef Solver* self = <Solver*>base
    cdef Link* link
    cdef Doubt doubt
    base.iterations = 0
    # A graph asks many times, which suits the active set. Only that has a mixture to show when it stops early.
    if not base.alone or base.map_only or base.limit >= 0:
        return run_active_set(self, scores, marginals, base.limit)
    open_pricing(self)
    relax_from_source(self.network, scores)
    if best_total(self) == -INFINITY:
        return INFEASIBLE
    start_on_best_path(self, &doubt)
    cdef int status = try_active_set(self, scores, marginals, doubt)
    if status != STOPPED:
        return status
    if solve_as_flow(self, doubt) == STOPPED:
        return run_active_set(self, scores, marginals, -1)
    fill(marginals, base.scope.shape.rows * base.scope.shape.cols, 0)
    for link in self.support.links[:self.support.n_links]:
        if link.flow <= tolerances.LEAST_TIE:
            link.flow = 0
        elif link.flow >= 1 - tolerances.LEAST_TIE:
            link.flow = 1
        if link.part >= 0:
            marginals[link.part] = link.flow
    return SOLVED


cdef int add_face(Projector* base, Face* face, const int* positions, int* slots) except -1 nogil:
    """Only graphs ask for this."""
    cdef Projector* solver = (<Solver*>base).active_set
    return solver.add_face(solver, face, positions, slots)


cdef int finish(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef Solver* self = <Solver*>base
    cdef const Link* link
    if self.active_set != NULL:
        self.active_set.coupled = base.coupled
        return self.active_set.finish(self.active_set, face, positions, slots, tie)
    for link in self.support.links[:self.support.n_links]:
        if NO_PART < link.part < 0:
            base.scope.extra_marginals[~link.part] += link.flow
    return add_flow_face(self, face, positions, max(tie, self.tie))


cdef int describe_flow(Program* program, Scope* scope, Network* network) except -1 nogil:
    cdef Block* block = add_solver_block(program, scope)
    cdef Solver* self = <Solver*>new_projector(sizeof(Solver), scope, program.space, program.weights + block.start)
    self.base.project, self.base.add_face, self.base.finish, self.network = project, add_face, finish, network
    block.projector = scope.projector = &self.base
    return 1
