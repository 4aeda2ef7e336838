"""Solves one step of a sequence: SparseMAP over two positions, whose scores include the messages from both sides.

At the optimum, reduced[i] + transitions[i, j] + reduced[j] is at most a *level*, and equals it wherever mass flows.
"""


cdef inline void grow_tree(Chain* self, Py_ssize_t t, int root, int* counts) noexcept nogil:
    """The tag that has mass left takes its best partner, as in the north-west corner rule, while that is good enough.

    self.listed has the tags that are still free on each side, and `counts` says how many.
    """
    cdef Step* step = self.steps + t
    cdef int i, side, index, best, node, width = self.width, first = step.size, last = first
    cdef int* tags
    cdef const double* line
    cdef const double* before = step.masses - width
    cdef double score, top, mass, regret, left = before[root]
    step.nodes[first] = Node(root, -1, step.n_trees, softness_of(self, t, root), 0, 0, 0, 0)
    step.size += 1
    while True:
        index, best, top = step.nodes[last].index, 0, -INFINITY
        side = index < width  # of the partner
        if counts[side] == 0:
            break
        line = step.transitions.forward + index * width if side else step.transitions.backward + (index - width) * width
        tags = self.listed + side * width
        for i in range(counts[side]):
            score = line[tags[i]]
            best, top = i if score > top else best, max(top, score)
        regret = tuning.FIRST_REGRET + tuning.FIRST_REGRET_PER_MASS * left
        if regret <= step.transitions.spread and not top > largest(line, width) - regret:
            break
        counts[side] -= 1
        node, tags[best] = tags[best] + side * width, tags[counts[side]]
        step.nodes[step.size] = Node(
            node, last, step.n_trees, softness_of(self, t, node), -top - step.nodes[last].offset, 0, 0, 0
        )
        mass = before[node + side * width]
        last, left = step.size if mass > left else last, fabs(mass - left)
        step.size += 1
    if step.size == first + 1:
        step.size = first
    else:
        step.n_trees += 1


cdef inline int start_forest(Chain* self, Py_ssize_t t) except -1 nogil:
    """A first forest, which roughly carries the last step's masses to the guessed ones."""
    cdef Step* step = self.steps + t
    cdef int tail = 0, head, width = self.width
    cdef int[2] counts
    counts[0] = list_above(step.masses - width, 0, width, 0, self.listed)
    counts[1] = list_above(step.masses + width, 0, width, 0, self.listed + width)
    make_room(self, step, counts[0] + counts[1] + 1)
    while counts[0] and counts[1]:
        counts[0] -= 1
        tail = self.listed[counts[0]]
        grow_tree(self, t, tail, counts)
    if step.size == 0:
        add_tags(step.scores + width, step.transitions.forward + tail * width, 0, width, self.sums)
        head = position_of(self.sums, width, largest(self.sums, width))
        add_node(self, t, tail, -1)
        add_node(self, t, width + head, 0)
    return 0


cdef inline double spread_mass(Chain* self, Step* step, bint refine) noexcept nogil:
    """Shift the reduced scores of each tree so that it balances and the total is one. Returns the rise of the level.

    It starts from the offsets, or to `refine` them from its last results.
    """
    cdef Node* nodes = step.nodes
    cdef Node* node
    cdef double* sums = self.sums  # for each tree and side, of masses; and then of softness
    cdef double* tree
    cdef const double* scores = step.scores
    cdef double inverse, level, shift, excess, total = 0, slope = 0, size = 0
    cdef int i, width = self.width
    fill_tags(sums, 4 * step.n_trees, 0)
    for node in nodes[:step.size]:
        excess = node.mass / node.softness if refine else scores[node.index] - node.offset
        tree, size = sums + 4 * node.tree + (node.index >= width), max(size, fabs(excess) + fabs(node.offset))
        node.mass, tree[0], tree[2] = excess, tree[0] + node.softness * excess, tree[2] + node.softness
    for i in range(step.n_trees):
        tree = sums + 4 * i
        inverse = 1 / (tree[2] + tree[3])
        total += (tree[0] * tree[3] + tree[1] * tree[2]) * inverse
        slope += tree[2] * tree[3] * inverse
        tree[0], tree[1] = (tree[0] - tree[1]) * inverse, tree[3] * inverse
    level = (total - 1) / slope
    for i in range(step.n_trees):
        tree = sums + 4 * i
        tree[0] += tree[1] * level
        tree[1] = level - tree[0]
    for node in nodes[:step.size]:
        shift = sums[4 * node.tree + (node.index >= width)]
        node.reduced = (node.reduced if refine else node.offset) + shift
        node.flow = node.mass = node.softness * (node.mass - shift)
    if not refine:
        step.rounding = tolerances.SUM_ROUNDING * size
    return level


cdef inline double find_flows(Step* step) noexcept nogil:
    """From the masses, which the flows start as. Returns the lowest."""
    cdef Node* nodes = step.nodes
    cdef double lowest = INFINITY
    cdef int i
    for i in range(step.size - 1, 0, -1):
        lowest = min(lowest, nodes[i].flow + NO_LIMIT[nodes[i].parent < 0])
        nodes[nodes[i].parent].flow -= nodes[i].flow
    return lowest


cdef inline void drop_empty(Step* step, double least, int* places) noexcept nogil:
    """Remove the transitions with no more flow than that, and the nodes that this leaves alone."""
    cdef Node* nodes = step.nodes
    cdef int i, parent, kept, size = 0, n_trees = 0
    for i in range(step.size):
        kept = (nodes[i].parent >= 0) & (nodes[i].flow > least)
        parent = nodes[i].parent = (nodes[i].parent + 1) * kept - 1
        places[i] = places[parent] = kept
    (places - 1)[0] = -1
    for i in range(step.size):
        kept, places[i], parent = places[i], size, places[nodes[i].parent]
        (nodes - 1).tree = n_trees
        nodes[size] = nodes[i]
        nodes[size].parent, nodes[size].tree = parent, nodes[parent].tree
        size, n_trees = size + kept, n_trees + (kept & (parent < 0))
    step.size, step.n_trees = size, n_trees


cdef inline double balance(Chain* self, Step* step) noexcept nogil:
    """Find the optimum on a part of the forest where all flows are positive, set self.reduced, and return the level."""
    cdef const Node* node
    cdef double level, least
    while True:
        level = spread_mass(self, step, False)
        if step.rounding > tolerances.SUM_ROUNDING * tolerances.REFINED_SCORE:
            level += spread_mass(self, step, True)
        least = min(tolerances.LEAST_FLOW + step.rounding / 8, tolerances.HARMLESS_MOVE)
        if not find_flows(step) <= least:
            break
        drop_empty(step, least, self.listed + 1)
        self.changed = True
    copy_tags(step.scores, 2 * self.width, self.reduced)
    for node in step.nodes[:step.size]:
        self.reduced[node.index] = node.reduced
    return level


cdef inline int admit_violated(Chain* self, Py_ssize_t t, double level, bint* loaded) noexcept nogil:
    """Give the tags after the step their best transitions, where those are far above the level.

    Returns how many tags had one above it at all. `loaded` says whether the forest is in self.forest.
    """
    cdef Step* step = self.steps + t
    cdef Forest* forest = &self.forest
    cdef double* reduced = self.reduced
    cdef double best, worst, limit = level + max(tolerances.STEP_EXCESS, self.base.tolerance / 4) + 4 * step.rounding
    cdef int tag, tail, head, n_violated, width = self.width
    add_tags(self.message, reduced + width, 0, width, self.sums)
    n_violated = list_above(self.sums, 0, width, limit, self.listed)
    worst = step.tolerated[1] = largest(self.sums, width) - level
    for tag in self.listed[:n_violated]:
        if self.message[tag] + reduced[width + tag] - level < tuning.LARGE_EXCESS * worst:
            continue
        head = width + tag
        tail = best_sender(self, step, reduced, tag, &best)
        if best + reduced[head] > limit:
            if not loaded[0]:
                load_forest(forest, step)
            forest.softness[tail], forest.softness[head] = softness_of(self, t, tail), softness_of(self, t, head)
            admit_transition(forest, tail, head, best + reduced[head] - level, width, reduced)
            loaded[0] = True
    return n_violated


cdef inline void publish(Chain* self, Py_ssize_t t, double level, double top) noexcept nogil:
    """Write the step's vectors and its message to the next step, which is stale if that has changed.

    Potentials are measured from `top`, the best reduced score before the step, so a change does not travel on for ever.
    """
    cdef Step* step = self.steps + t
    cdef const Node* node
    cdef Py_ssize_t j, width = self.width
    cdef const double* unary = self.unary + (t + 1) * width
    cdef double* onward = step.scores + 2 * width
    cdef double squares = 0
    cdef bint last = t == self.n - 2
    cdef Lanes arriving, change, largest_change = splat(0)
    if step.size == 2:
        step.nodes[0].mass = step.nodes[1].mass = step.nodes[1].flow = 1
    fill_tags(step.masses, 2 * width, 0)
    for node in step.nodes[:step.size]:
        step.masses[node.index], step.trees[node.index] = node.mass, node.tree
        squares += node.mass * node.mass / (node.softness + NO_LIMIT[(node.index >= width) > last])
    shift_tags(self.reduced, -top, width, step.potentials)
    shift_tags(self.reduced + width, top - level, width, step.potentials + width)
    step.thresholds[0], step.thresholds[1], step.bound = top, level - top, (level if last else top) + squares / 2
    if last:
        copy_tags(step.masses + width, width, step.masses + 2 * width)
        return
    for j in range(0, width, 4):
        arriving = where_positive(
            load(step.masses + width + j), minus(splat(level), load(self.reduced + width + j)), load(self.message + j)
        )
        store(self.sums + j, plus(load(unary + j), minus(arriving, splat(top))))
    if not (step + 1).stale:
        for j in range(0, width, 4):
            change = minus(load(self.sums + j), load(onward + j))
            largest_change = larger(larger(change, minus(splat(0), change)), largest_change)  # It skips NaN.
        (step + 1).stale = lane_max(largest_change) > tolerances.UNCHANGED + step.rounding
    if (step + 1).stale:
        copy_tags(self.sums, width, onward)


cdef inline int solve_step(Chain* self, Py_ssize_t t) except -1 nogil:
    """From its last forest, if it has one. Returns 0 if that does not end."""
    cdef Step* step = self.steps + t
    cdef bint loaded = False
    cdef double top, level = 0
    cdef int turn, count
    if step.size == 0:
        self.changed = True
        start_forest(self, t)
    for turn in range(tuning.STEP_PASSES + 8 * self.k):
        if not loaded:
            level = balance(self, step)
        top = send(self, step, self.reduced, False)
        count = admit_violated(self, t, level, &loaded)
        spend(self.base.space, (40.0 + 20.0 * count) * self.k)
        if not loaded:
            publish(self, t, level, top)
            return 1
        self.changed = True
        if count == 0 or (count <= tuning.LAST_TRANSITIONS and turn < tuning.HASTY_PASSES):
            step.size, loaded = 0, False
            make_room(self, step, min(self.forest.n_edges, 2 * self.k))
            save_forest(self, step)
    return 0
