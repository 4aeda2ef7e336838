"""Reads the face of a tag sequence from the transitions on best paths, in a form that is linear in the length."""

# Marginals with Viterbi messages under scores - weights * marginals. All vectors are [position, tag].
cdef struct Lattice:
    const Scope* scope
    Py_ssize_t n, k
    Py_ssize_t step  # between transition matrices
    const double* weights
    double* marginals
    double* arriving  # the message from the left
    double* forward  # that plus the score, less a constant for each position
    double* backward  # the same from the right
    # NULL, or for each tag the set of previous tags that send it mass. Only the smallest face is then described.
    Bits* flows


cdef inline const double* transitions(const Lattice* lattice, Py_ssize_t t) noexcept nogil:
    return lattice.scope.extra + 2 * lattice.k + t * lattice.step


# A walk over the transitions of one step that lie on best paths. Nodes under k are the tags before the step.
cdef struct Walk:
    const Lattice* lattice
    Face* face
    Py_ssize_t t
    const int* slots  # of the 2 k nodes
    Py_ssize_t span  # a set of tags is this many blocks of 64 bits
    Bits* neighbours  # for each node, the tags on the other side
    Bits* unseen  # the tags with mass that are left: before the step, and then after it
    double* spare
    int* order  # nodes as visited, so that a subtree is a range
    int n_visited
    bint with_lifts


cdef vectorised find_neighbours(Walk* walk, double tie) noexcept nogil:
    cdef const Lattice* lattice = walk.lattice
    cdef Py_ssize_t i, j, block, k = lattice.k, start = walk.t * k, span = walk.span
    cdef const double* arriving = lattice.arriving + start + k
    cdef const double* ahead = lattice.backward + start + k
    cdef const double* masses = lattice.marginals + start
    cdef const double* matrix = transitions(lattice, walk.t)
    cdef double* needed = walk.spare
    cdef double* slack = needed + k
    cdef double leaving
    cdef Bits bits
    memset(walk.neighbours + k * span, 0, k * span * sizeof(Bits))
    for block in range(span):
        walk.unseen[block] = bits_above(masses + 64 * block, k - 64 * block, tolerances.LEAST_TIE)
        walk.unseen[span + block] = bits_above(masses + k + 64 * block, k - 64 * block, tolerances.LEAST_TIE)
    for j in range(k):
        needed[j] = arriving[j] - tie - tolerances.SUM_ROUNDING * (fabs(arriving[j]) + fabs(ahead[j]))
    for i in walk.order[:list_above(masses, 0, k, tolerances.LEAST_TIE, walk.order)]:
        leaving = lattice.forward[start + i] - lattice.weights[start + i] * masses[i]
        for j in range(k):
            slack[j] = (leaving + matrix[i * k + j]) - needed[j]
        for block in range(span):
            bits = bits_above(slack + 64 * block, k - 64 * block, -tolerances.SUM_ROUNDING * fabs(leaving))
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


cdef void keep_usable(Walk* walk, Bits* reach) noexcept nogil:
    """Drop the transitions that lie on best paths, but that no flow with these marginals can use.

    One can take mass from i to j only if a tag that feeds j can pass the surplus on, and so on back to i.
    """
    cdef const Lattice* lattice = walk.lattice
    cdef Py_ssize_t i, j, other, k = lattice.k, span = walk.span
    cdef const Bits* feeders = lattice.flows + (walk.t + 1) * k * span
    cdef int count = list_above(lattice.marginals + walk.t * k, 0, k, tolerances.LEAST_TIE, walk.order)
    cdef bint usable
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
        append(rows, walk.slots[node], sign if node < walk.lattice.k else -sign)
    return close_row(rows, tag)


cdef int visit(Walk* walk, int tag, bint is_after) except -1 nogil:
    cdef int block, other, start, part, k = walk.lattice.k, node = tag + k * is_after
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
                part = 2 * k + walk.t * walk.lattice.step + (other * k + tag if is_after else tag * k + other)
                add_balance(walk, &walk.face.lifts, start, 2 * is_after - 1, walk.lattice.scope.extra_positions[part])
    return 0


cdef int lift_ends(const Lattice* lattice, Face* face, const int* slots) except -1 nogil:
    cdef Py_ssize_t j, slot, k = lattice.k
    reserve(&face.lifts, 2 * k)
    for j in range(2 * k):
        slot = slots[j if j < k else (lattice.n - 2) * k + j]
        if slot >= 0:
            append(&face.lifts, slot, 1)
            close_row(&face.lifts, lattice.scope.extra_positions[j])
    return 0


# A group for each position, and a row for each set of tags that exchanges mass only within itself.
# Without `positions`, variables are tagged with their index in the lattice.
cdef int describe_chain(
    const Lattice* lattice, Face* face, const int* positions, int* slots, double tie, bint with_lifts
) except -1 nogil:
    cdef Arena* arena = face.matrix.arena
    cdef Py_ssize_t i, t, k = lattice.k, span = (k + 63) // 64
    cdef Bits* sets = <Bits*>take(arena, (2 * k + 2) * span * sizeof(Bits))
    cdef Walk walk = Walk(
        lattice, face, 0, NULL, span, sets + 2 * span, sets, doubles(arena, 2 * k), ints(arena, 2 * k), 0, with_lifts
    )
    cdef Bits* reach = NULL if lattice.flows == NULL else <Bits*>take(arena, k * span * sizeof(Bits))
    cdef int start
    memset(slots, -1, lattice.n * k * sizeof(int))
    for t in range(lattice.n):
        start = face.size
        for i in walk.order[:list_above(lattice.marginals, t * k, (t + 1) * k, tolerances.LEAST_TIE, walk.order)]:
            slots[i] = add_variable(face, lattice.weights[i], i if positions == NULL else positions[i])
        close_cell(face, GROUP, start)
    for t in range(lattice.n - 1):
        walk.t, walk.slots, walk.n_visited = t, slots + t * k, 0
        find_neighbours(&walk, tie)
        if reach != NULL:
            keep_usable(&walk, reach)
        for i in range(2 * span):
            while walk.unseen[i]:
                start = walk.n_visited
                visit(&walk, 64 * (i % span) + lowest_bit(walk.unseen[i]), i >= span)
                if start:  # the first set's row follows from the others
                    add_balance(&walk, &face.matrix, start, 1, -1)
    if with_lifts:
        lift_ends(lattice, face, slots)
    return 0
