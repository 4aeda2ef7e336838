"""Newton's step, which makes all steps of a sequence agree if their forests are right.

Each tree may shift its potentials, up before the step and down after it. A tag with mass is a resistor between the
tree that it enters by and the tree that it leaves by, so the shifts solve a Laplacian system. That system is block
tridiagonal, and it falls apart at each step that has a single tree.
"""


cdef inline int feed(Chain* self, Py_ssize_t t, int tag) except -1 nogil:
    """Join a tag after the step to its forest, by its best transition. The tag before may be new as well."""
    cdef Step* step = self.steps + t
    cdef double best
    cdef int place = 0, tail = best_sender(self, step, step.potentials, tag, &best)
    while place < step.size and step.nodes[place].index != tail:
        place += 1
    if place == step.size:
        add_node(self, t, tail, -1)
        if t:
            (step - 1).disagreement = INFINITY
    step.potentials[self.width + tag] = -best
    return add_node(self, t, self.width + tag, place)


cdef inline int feed_all(Chain* self) except -1 nogil:
    """Give each tag that a step takes mass from a way in, so that all trees are connected to the start."""
    cdef Py_ssize_t t, j, width = self.width
    cdef const double* masses
    cdef Bits unfed
    for t in range(self.n - 3, -1, -1):
        if not self.steps[t].disagreement:
            continue
        masses = self.steps[t].masses + width
        for j in range(0, width, 64):
            unfed = bits_above(masses + width + j, width - j, 0) & ~bits_above(masses + j, width - j, 0)
            while unfed:
                feed(self, t, j + lowest_bit(unfed))
                unfed &= unfed - 1
    return 0


# Gaussian elimination from left to right, over the trees of two steps at a time.
cdef struct Elimination:
    double* conductances  # between the trees of the earlier step and then of the later; only above the diagonal
    Py_ssize_t stride
    double* imbalances
    SparseMatrix averages  # A tree's shift is its constant plus this average of later shifts.
    double* shifts  # of all trees in turn; at first their constants


cdef inline void add_position(Chain* self, Elimination* system, Py_ssize_t t, int n_earlier) noexcept nogil:
    """Add the tags of position t as resistors."""
    cdef const double* marginals = marginals_at(self, t)
    cdef const int* trees = self.steps.trees + 2 * t * self.width
    cdef int tag, earlier, later
    for tag in self.listed[:list_above(marginals, 0, self.width, 0, self.listed)]:
        if t and marginals[tag - self.width] == 0:  # Its mass is within the tolerance, so it was not fed.
            continue
        earlier, later = trees[tag - self.width] if t else 0, n_earlier + (trees[tag] if t < self.n - 1 else 0)
        system.conductances[earlier * system.stride + later] += softness_of(self, t, tag)
        system.imbalances[earlier] -= marginals[tag]
        system.imbalances[later] += marginals[tag]


cdef inline int eliminate(Chain* self, Elimination* system, int n_earlier, int total) except -1 nogil:
    """Remove the earlier trees. Degrees are sums of what is left, so nothing cancels (Grassmann et al., 1985)."""
    cdef double* row
    cdef double* other
    cdef double degree, share
    cdef int tree, later, count, first = system.averages.count
    cdef Py_ssize_t j
    reserve(&system.averages, total)
    for tree in range(n_earlier):
        row, degree = system.conductances + tree * system.stride, 0
        count = list_above(row, tree + 1, total, 0, self.listed)
        for later in self.listed[:count]:
            degree += row[later]
        degree = 1 / degree if degree > 1 / tolerances.HUGE else 0
        reserve(&system.averages, count)
        for later in self.listed[:count]:
            share, other = row[later] * degree, system.conductances + later * system.stride
            append(&system.averages, first + later, share)
            system.imbalances[later] += share * system.imbalances[tree]
            for j in range(tree & ~3, total, 4):
                store(other + j, plus_product(load(other + j), splat(share), load(row + j)))
        system.shifts[first + tree] = system.imbalances[tree] * degree
        close_row(&system.averages, 0)
    return spend(self.base.space, <double>total * total * n_earlier / 4)


cdef inline void move_on(Elimination* system, int n_earlier, int n_later, int n_next) noexcept nogil:
    """The later trees become the earlier ones, and those of the next step start empty."""
    cdef double* row
    cdef Py_ssize_t i, j
    for i in range(n_later + n_next):
        row = system.conductances + i * system.stride
        system.imbalances[i] = system.imbalances[n_earlier + i] if i < n_later else 0
        if i < n_later:
            for j in range(0, n_later, 4):
                store(row + j, load(row + n_earlier * (system.stride + 1) + j))
        for j in range(n_later if i < n_later else 0, n_later + n_next + 3, 4):
            store(row + j, splat(0))


cdef inline int trees_at(const Chain* self, Py_ssize_t t) noexcept nogil:
    """The start and the end count as steps with one tree."""
    return self.steps[t].n_trees if 0 <= t < self.n - 1 else 1


cdef inline int shift_trees(Chain* self, Py_ssize_t first, Py_ssize_t last, double length) except -1 nogil:
    """Go that share of Newton's step for these positions, which lie between two steps with one tree."""
    cdef Arena* arena = &self.base.space.temp
    cdef Arena mark = arena[0]
    cdef Elimination system
    cdef Step* step
    cdef double* shifts
    cdef const Node* node
    cdef Py_ssize_t t, total = 0, widest = 0
    for t in range(first, last + 1):
        total, widest = total + trees_at(self, t - 1), max(widest, trees_at(self, t - 1) + trees_at(self, t))
    system.stride = (widest + 10) // 4 * 4
    system.conductances, system.imbalances = doubles(arena, widest * system.stride), doubles(arena, widest)
    system.shifts = doubles(arena, total + 1)
    open_matrix(&system.averages, arena)
    move_on(&system, 0, 0, 1 + trees_at(self, first))
    system.imbalances[0] = 1
    for t in range(first, last + 1):
        if t > first:
            move_on(&system, trees_at(self, t - 2), trees_at(self, t - 1), trees_at(self, t))
        add_position(self, &system, t, trees_at(self, t - 1))
        eliminate(self, &system, trees_at(self, t - 1), trees_at(self, t - 1) + trees_at(self, t))
    system.shifts[total] = 0
    for t in range(total - 1, -1, -1):
        system.shifts[t] += row_dot(&system.averages, t, system.shifts)
    if first:
        self.steps[first - 1].thresholds[1] -= length * system.shifts[0]
    shifts = system.shifts + 1
    for step in self.steps[first:last]:
        for node in step.nodes[:step.size]:
            step.potentials[node.index] += SIGNS[node.index < self.width] * length * shifts[node.tree]
        shifts += step.n_trees
    arena[0] = mark
    return 0


cdef inline int take_newton_step(Chain* self, double length) except -1 nogil:
    """Shift the potentials, and mark the steps that must be solved again."""
    cdef Py_ssize_t t, last, first = 0
    cdef bint disagree = False
    feed_all(self)
    for last in range(self.n):
        disagree |= last > 0 and self.steps[last - 1].disagreement > 0
        if trees_at(self, last) > 1:
            continue
        if disagree:
            if last > first:
                shift_trees(self, first, last, length)
            for t in range(max(first - 1, 0), last):
                self.steps[t].stale = True
        first, disagree = last + 1, False
    return 0
