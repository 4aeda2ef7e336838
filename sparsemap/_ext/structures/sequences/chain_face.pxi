"""Reads the face of a tag sequence from the transitions on best paths, in a form that is linear in the length."""


# A walk over the transitions of one step that lie on best paths. Nodes under k are the tags before the step.
cdef struct Walk:
    const Chain* chain
    Face* face
    Py_ssize_t t
    const int* slots  # of the 2 k nodes
    Py_ssize_t span  # a set of tags is this many blocks of 64 bits
    Bits* neighbours  # for each node, the tags on the other side
    Bits* unseen  # the tags with mass that are left: before the step, and then after it
    int* order  # nodes as visited, so that a subtree is a range
    int n_visited
    bint with_lifts


cdef vectorised find_neighbours(Walk* walk, double tie) noexcept nogil:
    cdef const Chain* chain = walk.chain
    cdef const Step* step = chain.steps + walk.t
    cdef Py_ssize_t i, block, k = chain.k, width = chain.width, span = walk.span
    cdef const double* masses = marginals_at(chain, walk.t)
    cdef double* slack = chain.sums
    cdef Bits bits
    memset(walk.neighbours + k * span, 0, k * span * sizeof(Bits))
    for block in range(span):
        i = 64 * block
        walk.unseen[block] = bits_above(masses + i, width - i, tolerances.LEAST_TIE)
        walk.unseen[span + block] = bits_above(masses + 2 * width + i, width - i, tolerances.LEAST_TIE)
    for i in walk.order[:list_above(masses, 0, width, tolerances.LEAST_TIE, walk.order)]:
        add_tags(step.potentials + width, step.transitions.forward + i * width, step.potentials[i], width, slack)
        for block in range(span):
            bits = bits_above(slack + 64 * block, width - 64 * block, -tie - 8 * step.rounding)
            bits &= walk.unseen[span + block]
            walk.neighbours[i * span + block] = bits
            while bits:
                walk.neighbours[(k + 64 * block + lowest_bit(bits)) * span + i // 64] |= <Bits>1 << (i % 64)
                bits &= bits - 1


cdef inline bint has(const Bits* tags, Py_ssize_t tag) noexcept nogil:
    return (tags[tag // 64] >> (tag % 64)) & 1


cdef inline void unite(Bits* tags, const Bits* others, Py_ssize_t span) noexcept nogil:
    cdef Py_ssize_t block
    for block in range(span):
        tags[block] |= others[block]


cdef void keep_usable(Walk* walk, double least, Bits* reach) noexcept nogil:
    """Drop the transitions that lie on best paths, but that no flow with these marginals can use.

    One can take mass from i to j only if a tag that feeds j can pass the surplus on, and so on back to i.
    """
    cdef const Chain* chain = walk.chain
    cdef const Step* step = chain.steps + walk.t
    cdef Py_ssize_t i, j, other, k = chain.k, span = walk.span
    cdef Bits* feeders = <Bits*>memset(reach + k * span, 0, k * span * sizeof(Bits))  # of each tag after the step
    cdef int count = list_above(marginals_at(chain, walk.t), 0, k, tolerances.LEAST_TIE, walk.order)
    cdef const Node* node
    cdef bint usable
    for node in step.nodes[:step.size]:
        if node.parent >= 0 and node.flow > least:
            other = cell_between(chain, node.index, step.nodes[node.parent].index, k)
            feeders[other % k * span + other // k // 64] |= <Bits>1 << (other // k % 64)
    for i in walk.order[:count]:
        memset(reach + i * span, 0, span * sizeof(Bits))
        for j in range(k):
            if has(walk.neighbours + i * span, j):
                unite(reach + i * span, feeders + j * span, span)
    for other in walk.order[:count]:
        for i in walk.order[:count]:
            if has(reach + i * span, other):
                unite(reach + i * span, reach + other * span, span)
    for i in walk.order[:count]:
        for j in range(k):
            if has(walk.neighbours + i * span, j):
                usable = False
                for other in walk.order[:count]:
                    usable |= has(feeders + j * span, other) and has(reach + other * span, i)
                if not usable:
                    walk.neighbours[i * span + j // 64] ^= <Bits>1 << (j % 64)
                    walk.neighbours[(k + j) * span + i // 64] ^= <Bits>1 << (i % 64)


cdef int add_balance(const Walk* walk, SparseMatrix* rows, int start, double sign, int tag) except -1 nogil:
    """A row for the mass before the step, less the mass after it, over the nodes visited since `start`."""
    cdef int node
    reserve(rows, walk.n_visited - start)
    for node in walk.order[start:walk.n_visited]:
        append(rows, walk.slots[node], sign if node < walk.chain.k else -sign)
    return close_row(rows, tag)


cdef int visit(Walk* walk, int tag, bint is_after) except -1 nogil:
    cdef int block, other, start, part, k = walk.chain.k, node = tag + k * is_after
    cdef const Bits* neighbours = walk.neighbours + node * walk.span
    cdef const Bits* unseen = walk.unseen + walk.span * (not is_after)
    walk.unseen[walk.span * is_after + tag // 64] ^= <Bits>1 << (tag % 64)
    walk.order[walk.n_visited] = node
    walk.n_visited += 1
    for block in range(walk.span):
        while neighbours[block] & unseen[block]:
            start, other = walk.n_visited, 64 * block + lowest_bit(neighbours[block] & unseen[block])
            visit(walk, other, not is_after)
            if walk.with_lifts:
                # The transition carries whatever the subtree behind it does not balance.
                part = 2 * k + walk.t * walk.chain.stride + (other * k + tag if is_after else tag * k + other)
                add_balance(walk, &walk.face.lifts, start, 2 * is_after - 1, walk.chain.base.scope.extra_positions[part])
    return 0


cdef int lift_ends(const Chain* chain, Face* face, const int* slots) except -1 nogil:
    cdef Py_ssize_t j, slot, k = chain.k
    reserve(&face.lifts, 2 * k)
    for j in range(2 * k):
        slot = slots[j if j < k else (chain.n - 2) * k + j]
        if slot >= 0:
            append(&face.lifts, slot, 1)
            close_row(&face.lifts, chain.base.scope.extra_positions[j])
    return 0


# A group for each position, and a row for each set of tags that exchanges mass only within itself.
# The `final` face has the transitions too. If rows tie it to other factors, it is the smallest one possible.
cdef int describe_chain(
    const Chain* chain, Face* face, const int* positions, int* slots, double tie, bint final
) except -1 nogil:
    cdef Arena* arena = face.matrix.arena
    cdef Py_ssize_t i, t, part, k = chain.k, span = (k + 63) // 64
    cdef Bits* sets = <Bits*>take(arena, (2 * k + 2) * span * sizeof(Bits))
    cdef Walk walk = Walk(chain, face, 0, NULL, span, sets + 2 * span, sets, ints(arena, 2 * k), 0, final)
    cdef bint smallest = final and chain.base.coupled
    cdef Bits* reach = <Bits*>take(arena, 2 * k * span * sizeof(Bits)) if smallest else NULL
    cdef int start
    memset(slots, -1, chain.n * k * sizeof(int))
    for t in range(chain.n):
        start = face.size
        for i in walk.order[:list_above(marginals_at(chain, t), 0, k, tolerances.LEAST_TIE, walk.order)]:
            part = t * k + i
            slots[part] = add_variable(face, chain.base.weights[part], positions[part])
        close_cell(face, GROUP, start)
    for t in range(chain.n - 1):
        walk.t, walk.slots, walk.n_visited = t, slots + t * k, 0
        find_neighbours(&walk, tie)
        if smallest:
            keep_usable(&walk, tie, reach)
        for i in range(2 * span):
            while walk.unseen[i]:
                start = walk.n_visited
                visit(&walk, 64 * (i % span) + lowest_bit(walk.unseen[i]), i >= span)
                if start:  # the first set's row follows from the others
                    add_balance(&walk, &face.matrix, start, 1, -1)
    if final:
        lift_ends(chain, face, slots)
    return 0
