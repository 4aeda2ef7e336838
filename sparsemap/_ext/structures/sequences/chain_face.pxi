"""Reads the face of a tag sequence from the transitions on best paths, in a form that is linear in the length."""


# A transition of the face, or the way into a first tag.
cdef struct Passage:
    int tail, head  # variables of the face; the start is -1
    int position  # of the head
    int lift  # the row that gives its flow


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
    Passage* passages  # NULL, or one for each lift so far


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


cdef inline int root_of(int* parents, int node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


cdef inline void connect(Bits* neighbours, const Walk* walk, int* parents, int i, int j) noexcept nogil:
    """Add the walk's transition from i to j to these neighbours, unless it would close a cycle."""
    cdef int k = walk.chain.k, one = root_of(parents, i), other = root_of(parents, k + j)
    if one != other and walk.slots[i] >= 0 and has(walk.neighbours + i * walk.span, j):
        parents[one] = other
        neighbours[i * walk.span + j // 64] |= <Bits>1 << (j % 64)
        neighbours[(k + j) * walk.span + i // 64] |= <Bits>1 << (i % 64)


cdef void keep_forest(Walk* walk, Bits* kept) noexcept nogil:
    """Keep the transitions with mass, and tied ones only where they join two trees. No flow is then negative."""
    cdef const Step* step = walk.chain.steps + walk.t
    cdef int i, j, k = walk.chain.k
    cdef size_t size = 2 * k * walk.span * sizeof(Bits)
    cdef int* parents = walk.order
    cdef const Node* node
    memset(kept, 0, size)
    for i in range(2 * k):
        parents[i] = i
    for node in step.nodes[:step.size]:
        if node.parent >= 0:
            j = cell_between(walk.chain, node.index, step.nodes[node.parent].index, k)
            connect(kept, walk, parents, j // k, j % k)
    for i in range(k):
        if walk.slots[i] >= 0:
            for j in range(k):
                if has(walk.neighbours + i * walk.span, j):
                    connect(kept, walk, parents, i, j)
    memcpy(walk.neighbours, kept, size)


cdef int add_balance(const Walk* walk, SparseMatrix* rows, int start, double sign, int tag) except -1 nogil:
    """A row for the mass before the step, less the mass after it, over the nodes visited since `start`."""
    cdef int node
    reserve(rows, walk.n_visited - start)
    for node in walk.order[start:walk.n_visited]:
        append(rows, walk.slots[node], sign if node < walk.chain.k else -sign)
    return close_row(rows, tag)


cdef int lift_transition(Walk* walk, int tail, int head, int start, double sign) except -1 nogil:
    """It carries whatever the subtree behind it does not balance."""
    cdef const Chain* chain = walk.chain
    cdef SparseMatrix* lifts = &walk.face.lifts
    cdef Py_ssize_t part = 2 * chain.k + walk.t * chain.stride + tail * chain.k + head
    if walk.passages != NULL:
        walk.passages[lifts.count] = Passage(walk.slots[tail], walk.slots[chain.k + head], walk.t + 1, lifts.count)
    return add_balance(walk, lifts, start, sign, chain.base.scope.extra_positions[part])


cdef int visit(Walk* walk, int tag, bint is_after) except -1 nogil:
    """It takes all its unseen neighbours as children, which keeps the subtrees small where many transitions tie."""
    cdef int block, other, start, k = walk.chain.k, node = tag + k * is_after
    cdef Bits* children = walk.neighbours + node * walk.span
    cdef Bits* unseen = walk.unseen + walk.span * (not is_after)
    walk.order[walk.n_visited] = node
    walk.n_visited += 1
    for block in range(walk.span):
        children[block] &= unseen[block]
        unseen[block] ^= children[block]
    for block in range(walk.span):
        while children[block]:
            start, other = walk.n_visited, 64 * block + lowest_bit(children[block])
            children[block] &= children[block] - 1
            visit(walk, other, not is_after)
            if walk.with_lifts:
                lift_transition(walk, other if is_after else tag, tag if is_after else other, start, 2 * is_after - 1)
    return 0


cdef int lift_end(Walk* walk, const int* slots, int first_part) except -1 nogil:
    """For the scores of the first or the last tag."""
    cdef SparseMatrix* lifts = &walk.face.lifts
    cdef int j
    reserve(lifts, walk.chain.k)
    for j in range(walk.chain.k):
        if slots[j] >= 0:
            if walk.passages != NULL:
                walk.passages[lifts.count] = Passage(-1, slots[j], 0, lifts.count)
            append(lifts, slots[j], 1)
            close_row(lifts, walk.chain.base.scope.extra_positions[first_part + j])
    return 0


# A group for each position, and a row for each set of tags that exchanges mass only within itself.
# The `final` face has the transitions too. If rows tie it to other factors, it is the smallest one possible.
cdef int describe_chain(
    const Chain* chain, Face* face, const int* positions, int* slots, double tie, bint final
) except -1 nogil:
    cdef Arena* arena = face.matrix.arena
    cdef Py_ssize_t i, t, part, k = chain.k, span = (k + 63) // 64
    cdef Bits* sets = <Bits*>take(arena, (4 * k + 2) * span * sizeof(Bits))
    cdef Bits* spare = sets + (2 * k + 2) * span
    cdef Walk walk = Walk(chain, face, 0, NULL, span, sets + 2 * span, sets, ints(arena, 2 * k), 0, final, NULL)
    cdef const Cell* cells = face.cells + face.n_cells
    cdef int start
    memset(slots, -1, chain.n * k * sizeof(int))
    for t in range(chain.n):
        start = face.size
        for i in walk.order[:list_above(marginals_at(chain, t), 0, k, tolerances.LEAST_TIE, walk.order)]:
            part = t * k + i
            slots[part] = add_variable(face, chain.base.weights[part], positions[part])
        close_cell(face, GROUP, start)
    if final and chain.base.listing.wanted:
        walk.passages = <Passage*>take(arena, 2 * face.size * sizeof(Passage))
    if final:
        lift_end(&walk, slots, 0)
    for t in range(chain.n - 1):
        if cells[t + 1].end - cells[t].start == 2 and walk.passages == NULL:
            continue  # Both tags are decided, so nothing moves.
        walk.t, walk.slots, walk.n_visited = t, slots + t * k, 0
        find_neighbours(&walk, tie)
        if final and chain.base.coupled:
            keep_usable(&walk, tie, spare)
        if walk.passages != NULL:
            keep_forest(&walk, spare)
        for i in range(2 * span):
            while walk.unseen[i]:
                start, part = walk.n_visited, 64 * (i % span) + lowest_bit(walk.unseen[i])
                walk.unseen[i] &= walk.unseen[i] - 1
                visit(&walk, part, i >= span)
                if start:  # the first set's row follows from the others
                    add_balance(&walk, &face.matrix, start, 1, -1)
    if walk.passages != NULL:
        return split_chain(chain, face, slots, walk.passages, face.lifts.count)
    return lift_end(&walk, slots + (chain.n - 1) * k, k) if final else 0
