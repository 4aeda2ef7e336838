"""The state of a sequence's solver, and the Viterbi messages that its stages share. chain.pxi explains the method.

Step t leads from position t to t + 1. Its *nodes* are the tags before it, numbered from 0, and the tags after it,
numbered from `width` on. Vectors over tags have that width too, and are padded with -inf to whole SIMD vectors.
"""

cdef double NO_MASS = 1e-100  # marks a node that has no mass yet as part of a forest


# A tag in the forest that a step's transitions with mass form.
cdef struct Node:
    int index
    int parent  # its place in the step's list, which is an earlier one; -1 for a root
    int tree
    double softness  # 1 / its weight in the penalty
    double offset  # with its parent's and their transition's score, this adds up to zero
    double reduced  # its score less mass / softness
    double mass
    double flow  # through the transition to its parent


# A matrix of transition scores, with padded rows.
cdef struct Transitions:
    double* forward  # [previous, next]
    double* backward  # [next, previous]
    double highest, spread  # of the scores; the spread is infinite if some are forbidden


cdef struct Step:
    Node* nodes  # place -1 is a dummy, which roots may write to
    int size, room, n_trees
    bint stale  # the next sweep must solve it
    Transitions* transitions

    # Vectors over all nodes, whose mass is softness * (score - potential - the threshold of their side).
    # Those of neighbouring steps follow each other, so the two views of one position are `width` apart.
    double* scores  # each tag's own, plus the message from the far side
    double* potentials
    double* masses
    int* trees  # only for the nodes with mass
    double[2] thresholds
    double bound  # its share of the dual objective
    double rounding  # the error of its masses
    double disagreement  # with the next step, about the position between them; 0 within the tolerance
    double[2] tolerated  # what that leaves out, and the largest excess of a transition that was left out


# One step's forest while it changes. Each transition is two half-edges, h and h ^ 1.
cdef struct Forest:
    int n_edges  # half-edges that were ever used
    int free  # the first of a list of unused pairs, or -1
    int* first  # for each node, one of the half-edges that leave it, or -1
    int* following  # those half-edges form a cycle
    int* heads  # the node that each points to
    double* flows  # for each pair
    double* softness  # for each node
    double* below  # the total softness of a node's subtree
    long long* visits  # the last walk that reached each node
    long long n_walks
    int* walks  # two lists of half-edges
    int* places  # spare, for each node


cdef struct Chain:
    Projector base
    Projector* active_set  # NULL while the sweeps are in charge
    Scope padded  # what that sees of the factor
    double coupling  # the strength of the transitions, or 0 if the active set gets no trial
    Py_ssize_t n, k, width
    Py_ssize_t stride  # between the scope's transition matrices
    Transitions* transitions
    Step* steps  # NULL until the first sweep
    double* unary  # the scores, with those of the start and the end, less a constant for each position
    Forest forest
    bint changed  # some forest has, in this sweep

    # Spare, each with room for all nodes.
    double* reduced  # scores - mass / softness
    double* message
    double* sums  # four times that room
    int* listed


cdef inline double softness_of(const Chain* self, Py_ssize_t t, int node) noexcept nogil:
    return 1 / self.base.weights[t * self.k + node - (self.width - self.k) * (node >= self.width)]


cdef inline Py_ssize_t cell_between(const Chain* self, int one, int other, Py_ssize_t stride) noexcept nogil:
    """Where the transition between two nodes is in a matrix whose rows are that far apart."""
    return min(one, other) * stride + max(one, other) - self.width


cdef inline double offset_under(const Chain* self, const Step* step, int index, int parent) noexcept nogil:
    if parent < 0:
        return 0
    cdef const Node* node = step.nodes + parent
    return -step.transitions.forward[cell_between(self, index, node.index, self.width)] - node.offset


cdef inline double* marginals_at(const Chain* self, Py_ssize_t t) noexcept nogil:
    """As the step that leaves the position has them."""
    return self.steps.masses + 2 * t * self.width


cdef inline void fill_tags(double* target, Py_ssize_t width, double value) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(0, width, 4):
        store(target + j, splat(value))


cdef inline void shift_tags(const double* source, double shift, Py_ssize_t width, double* target) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(0, width, 4):
        store(target + j, plus(load(source + j), splat(shift)))


cdef inline void copy_tags(const double* source, Py_ssize_t width, double* target) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(0, width, 4):
        store(target + j, load(source + j))


cdef inline void add_tags(const double* a, const double* b, double shift, Py_ssize_t width, double* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(0, width, 4):
        store(out + j, plus(plus(load(a + j), load(b + j)), splat(shift)))


cdef inline Lanes where_positive(Lanes mass, Lanes value, Lanes otherwise) noexcept nogil:
    return plus(if_above(mass, splat(0), value), if_above(splat(DBL_MIN), mass, otherwise))


cdef inline double lowest_of(const double* x, Py_ssize_t n) noexcept nogil:
    cdef Lanes negated = splat(-x[0])
    cdef Py_ssize_t j
    for j in range(0, n - 4, 4):
        negated = larger(negated, minus(splat(0), load(x + j)))
    if n >= 4:
        return -lane_max(larger(negated, minus(splat(0), load(x + n - 4))))
    return min(x[0], x[n // 2], x[n - 1])


cdef inline double send(Chain* self, const Step* step, const double* scores, bint backward) noexcept nogil:
    """Put the Viterbi message for one side's scores in self.message, and return the best of those scores.

    Tags are skipped if no transition can make up for their scores.
    """
    cdef const Transitions* transitions = step.transitions
    cdef const double* matrix = transitions.backward if backward else transitions.forward
    cdef Py_ssize_t width = self.width
    cdef double top = largest(scores, width)
    cdef double margin = tolerances.PATH_TIE * (1 + fabs(top) + fabs(transitions.highest))
    cdef int* rows = self.listed
    cdef int count
    if self.k <= tuning.FEW_TAGS:
        max_plus_over(scores, NULL, self.k, matrix, width, NULL, self.message)
        return top
    count = list_above(scores, 0, width, top - transitions.spread - margin, rows)
    if count > tuning.MANY_SENDERS and transitions.spread < INFINITY:
        count = list_above(scores, 0, width, top - tuning.LEADING_SPREAD * transitions.spread - margin, rows)
        max_plus_over(scores, rows, count, matrix, width, NULL, self.message)
        count = list_above(scores, 0, width, lowest_of(self.message, self.k) - transitions.highest - margin, rows)
    max_plus_over(scores, rows, count, matrix, width, NULL, self.message)
    return top


cdef inline int best_sender(Chain* self, const Step* step, const double* scores, int tag, double* best) noexcept nogil:
    """The tag before the step that is best for this one after it. `best` gets its score plus their transition's."""
    add_tags(scores, step.transitions.backward + tag * self.width, 0, self.width, self.sums)
    best[0] = largest(self.sums, self.width)
    return position_of(self.sums, self.width, best[0])


cdef vectorised load_transitions(
    const double* matrix, Py_ssize_t k, Py_ssize_t width, Transitions* out
) noexcept nogil:
    cdef Py_ssize_t i, j, start
    cdef double* forward = out.forward
    cdef double* backward = out.backward
    for i in range(k):
        store(forward + (i + 1) * width - 4, splat(-INFINITY))
        store(backward + (i + 1) * width - 4, splat(-INFINITY))
        memcpy(forward + i * width, matrix + i * k, k * sizeof(double))
    for start in range(0, k, 32):  # Strips stay in the cache.
        for j in range(k):
            for i in range(start, min(start + 32, k)):
                backward[j * width + i] = matrix[i * k + j]
    out.highest = max(largest(matrix, k * k), -tolerances.HUGE)
    out.spread = out.highest - lowest_of(matrix, k * k)


cdef int open_forest(Forest* forest, Arena* arena, Py_ssize_t nodes) except -1 nogil:
    forest.first = <int*>memset(ints(arena, nodes), -1, nodes * sizeof(int))
    forest.following, forest.heads = ints(arena, 2 * nodes), ints(arena, 2 * nodes)
    forest.flows, forest.softness, forest.below = doubles(arena, nodes), doubles(arena, nodes), doubles(arena, nodes)
    forest.visits = <long long*>memset(take(arena, nodes * sizeof(long long)), 0, nodes * sizeof(long long))
    forest.walks, forest.places = ints(arena, 2 * nodes), ints(arena, nodes)
    return 0


cdef int open_transitions(Chain* self) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef Py_ssize_t count = self.n - 1 if self.stride else 1, size = self.k * self.width
    cdef Transitions* matrix
    self.transitions = <Transitions*>take(arena, count * sizeof(Transitions))
    for matrix in self.transitions[:count]:
        matrix.forward, matrix.backward = doubles(arena, size), doubles(arena, size)
    return 0


cdef int open_steps(Chain* self) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef Py_ssize_t t, n = self.n, width = self.width
    cdef double* scores = doubles(arena, 2 * (n - 1) * width)
    cdef double* potentials = doubles(arena, 2 * (n - 1) * width)
    cdef double* masses = doubles(arena, 2 * n * width) + width  # with both views of the first and the last position
    cdef int* trees = ints(arena, 2 * (n - 1) * width)
    cdef Step* step
    self.steps = <Step*>memset(take(arena, (n - 1) * sizeof(Step)), 0, (n - 1) * sizeof(Step))
    for t in range(n - 1):
        step = self.steps + t
        step.scores, step.potentials = scores + 2 * t * width, potentials + 2 * t * width
        step.masses, step.trees = masses + 2 * t * width, trees + 2 * t * width
        step.transitions = self.transitions + (t if self.stride else 0)
    self.unary, self.message = doubles(arena, n * width), doubles(arena, width)
    self.listed = ints(arena, 2 * width + 1)
    return open_forest(&self.forest, arena, 2 * width)


cdef inline int make_room(Chain* self, Step* step, int size) except -1 nogil:
    cdef Node* nodes
    if size > step.room:
        step.room = min(size + size // 2 + 1, 2 * self.k)
        nodes = <Node*>take(&self.base.space.item, (step.room + 1) * sizeof(Node)) + 1
        (nodes - 1)[0] = Node(0, -1, 0, 0, 0, 0, 0, 0)
        if step.size:
            memcpy(nodes, step.nodes, step.size * sizeof(Node))
        step.nodes = nodes
    return 0


cdef inline int add_node(Chain* self, Py_ssize_t t, int index, int parent) except -1 nogil:
    cdef Step* step = self.steps + t
    cdef int tree = step.n_trees if parent < 0 else step.nodes[parent].tree
    cdef double offset = offset_under(self, step, index, parent)
    make_room(self, step, step.size + 1)
    step.nodes[step.size] = Node(index, parent, tree, softness_of(self, t, index), offset, 0, 0, 0)
    step.masses[index], step.trees[index] = NO_MASS, tree
    step.size, step.n_trees = step.size + 1, step.n_trees + (parent < 0)
    return 0
