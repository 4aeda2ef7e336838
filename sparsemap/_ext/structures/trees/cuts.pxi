"""Finds the violated set constraints of the tree polytope, by maximum flow on the support.

Marginals that give each word one head are a mixture of trees exactly when a unit of arc mass enters every set of words
(Edmonds, 1967). To check that, each word in turn draws a unit of flow from the source, and then joins it. The source
grows, so most paths are an arc or two long. When a word cannot draw enough, the words that can still reach it are a
violated set.
"""


# A set of words is `span` blocks of 64 bits.
cdef struct Network:
    Py_ssize_t n, span
    double* capacity  # [to, from], kept only between neighbours
    Bits* neighbours  # for each word, those with an arc to it or from it
    Bits* senders  # those of them whose arc to it has capacity left
    double* supply  # capacity straight from the source; -inf for words that have joined it
    Bits* outside  # the words that have not
    Bits* unseen  # those of them that the last search did not reach
    int* queue  # the words that it reached
    int n_reached
    int* toward  # where a reached word passes flow on
    int* ready  # words with a full supply, which can join the source without a search
    int n_ready
    double enough
    int n_outside
    int violated  # the word whose set was found last, or -1
    bint cyclic  # some word has needed a search, so the arcs have a cycle


cdef inline void add_word(Bits* words, Py_ssize_t word) noexcept nogil:
    words[word >> 6] |= <Bits>1 << (word & 63)


cdef inline void drop_word(Bits* words, Py_ssize_t word) noexcept nogil:
    words[word >> 6] &= ~(<Bits>1 << (word & 63))


cdef int open_network(Network* network, Py_ssize_t n, Arena* arena) except -1 nogil:
    cdef Py_ssize_t span = (n + 63) // 64
    network.n, network.span = n, span
    network.capacity, network.supply = doubles(arena, n * n), doubles(arena, n)
    network.neighbours = <Bits*>take(arena, (2 * n + 2) * span * sizeof(Bits))
    network.senders = network.neighbours + n * span
    network.outside, network.unseen = network.senders + n * span, network.senders + (n + 1) * span
    network.queue, network.toward, network.ready = ints(arena, n), ints(arena, n), ints(arena, n)
    return 0


cdef void clear_network(Network* network, double slack) noexcept nogil:
    """The caller then sets the supplies, the neighbours and senders, and the capacities between neighbours."""
    memset(network.neighbours, 0, (2 * network.n + 1) * network.span * sizeof(Bits))
    network.enough = 1 - slack


cdef void start_search(Network* network) noexcept nogil:
    cdef int word
    network.n_ready, network.n_outside, network.violated, network.cyclic = 0, network.n, -1, False
    for word in range(network.n):
        add_word(network.outside, word)
        network.ready[network.n_ready] = word
        network.n_ready += network.supply[word] >= network.enough


cdef vectorised connect(Network* network, const double* arcs) noexcept nogil:
    cdef Py_ssize_t word, block, head, n = network.n, span = network.span
    cdef Bits bits
    for word in range(n):
        network.supply[word] = arcs[word * (n + 1)]
        for block in range(span):
            bits = bits_above(arcs + word * n + 64 * block, n - 64 * block, tolerances.EMPTY_ARC)
            network.neighbours[word * span + block] |= bits
            network.senders[word * span + block] = bits
            while bits:
                head = 64 * block + lowest_bit(bits)
                bits &= bits - 1
                add_word(network.neighbours + head * span, word)
                network.capacity[word * n + head] = arcs[word * n + head]
                network.capacity[head * n + word] = arcs[head * n + word]


cdef inline double push_flow(Network* network, Py_ssize_t word, Py_ssize_t sink, double wanted) noexcept nogil:
    cdef double* capacity = network.capacity
    cdef double amount = min(wanted, network.supply[word])
    cdef Py_ssize_t to, at = word, n = network.n, span = network.span
    while at != sink:
        amount, at = min(amount, capacity[network.toward[at] * n + at]), network.toward[at]
    network.supply[word] -= amount
    at = word
    while at != sink and amount > 0:
        to = network.toward[at]
        capacity[to * n + at] -= amount
        capacity[at * n + to] += amount
        network.senders[to * span + (at >> 6)] &= ~(<Bits>(capacity[to * n + at] <= tolerances.EMPTY_ARC) << (at & 63))
        # A search must not reach a word by an empty arc, or it would miss the flow behind that word.
        if capacity[at * n + to] > tolerances.EMPTY_ARC:
            add_word(network.senders + at * span, to)
        at = to
    return amount


cdef double draw(Network* network, int sink, double wanted) noexcept nogil:
    """One breadth-first search back from the sink, augmenting at each word that has supply."""
    cdef Py_ssize_t at, block, word, done = 0, n_reached = 1, n = network.n, span = network.span
    cdef double drawn = 0
    cdef Bits bits
    memcpy(network.unseen, network.outside, span * sizeof(Bits))
    drop_word(network.unseen, sink)
    network.queue[0] = sink
    while done < n_reached:
        at = network.queue[done]
        done += 1
        # Flow cannot pass a word whose link has since filled up. A later search finds what lies behind it.
        if at != sink and network.capacity[network.toward[at] * n + at] <= tolerances.EMPTY_ARC:
            continue
        for block in range(span):
            bits = network.senders[at * span + block] & network.unseen[block]
            network.unseen[block] &= ~bits
            while bits:
                word = 64 * block + lowest_bit(bits)
                bits &= bits - 1
                network.toward[word], network.queue[n_reached] = at, word
                n_reached += 1
                if network.supply[word] > tolerances.EMPTY_ARC:
                    drawn += push_flow(network, word, sink, wanted - drawn)
                    if drawn >= wanted - tolerances.EMPTY_ARC:
                        network.n_reached = n_reached
                        return wanted
    network.n_reached = n_reached
    return drawn


cdef void join_source(Network* network, Py_ssize_t sink) noexcept nogil:
    cdef Py_ssize_t block, word
    cdef double before
    cdef Bits bits
    drop_word(network.outside, sink)
    network.supply[sink] = -INFINITY
    network.n_outside -= 1
    for block in range(network.span):
        bits = network.neighbours[sink * network.span + block] & network.outside[block]
        while bits:
            word = 64 * block + lowest_bit(bits)
            bits &= bits - 1
            before = network.supply[word]
            network.supply[word] += network.capacity[word * network.n + sink]
            if before < network.enough <= network.supply[word]:
                network.ready[network.n_ready] = word
                network.n_ready += 1


cdef inline int* list_arc(const Scope* scope, int word, int head, int* row) noexcept nogil:
    """Append the arc's literal for each label, and return the next place."""
    cdef int label, n_labels = scope.shape.cols // scope.shape.rows
    for label in range(n_labels):
        row[label] = scope.literals[word * scope.shape.cols + head * n_labels + label]
    return row + n_labels


cdef int limit_arcs_inside(Program* program, const Network* network, const Scope* scope) except -1 nogil:
    cdef int word, head, size = network.n_reached
    cdef int* row = ints(&program.space.temp, <size_t>size * size * (scope.shape.cols // network.n))
    cdef int* end = row
    for word in network.queue[:size]:
        for head in network.queue[:size]:
            if head != word:
                end = list_arc(scope, word, head, end)
    return add_row(program, row, NULL, end - row, -INFINITY, size - 1, INFINITY)


cdef int require_arc_into(Program* program, const Network* network, const Scope* scope) except -1 nogil:
    cdef int word, head, n_others = 0, n = network.n, size = network.n_reached
    cdef int* others = ints(&program.space.temp, n)
    cdef int* row = ints(&program.space.temp, <size_t>size * (n - size + 1) * (scope.shape.cols // n))
    cdef int* end = row
    for head in range(n):
        if not (network.outside[head >> 6] & ~network.unseen[head >> 6]) >> (head & 63) & 1:
            others[n_others] = head
            n_others += 1
    for word in network.queue[:size]:
        for head in others[:n_others]:
            end = list_arc(scope, word, head, end)
        end = list_arc(scope, word, word, end)  # its arc from the root
    return add_row(program, row, NULL, end - row, 1, INFINITY, INFINITY)


cdef int add_set(Program* program, const Network* network, const Scope* scope) except -1 nogil:
    """The two forms of the row say the same, so take the shorter."""
    if 2 * network.n_reached <= network.n + 2:
        return limit_arcs_inside(program, network, scope)
    return require_arc_into(program, network, scope)


cdef vectorised best_supplied(const Network* network, int* word) noexcept nogil:
    word[0] = position_of(network.supply, network.n, largest(network.supply, network.n))


cdef int find_violated_set(Network* network, Workspace* space) except -1 nogil:
    """Go on to the next one, which is then the `queue` of reached words. Returns 0 once there is none."""
    cdef double missing, drawn
    cdef int sink
    if network.violated >= 0:
        join_source(network, network.violated)
    while network.n_outside:
        if network.n_ready:
            network.n_ready -= 1
            sink = network.ready[network.n_ready]
        else:
            best_supplied(network, &sink)
            network.cyclic = True
        missing = network.enough - network.supply[sink]
        while missing > 0:
            drawn = draw(network, sink, missing)
            spend(space, 100.0 * network.n_reached)
            if drawn == 0:
                network.violated = sink
                return 1
            missing -= drawn
        join_source(network, sink)
    return 0


# For arcs [dependent, head] that give each word one head in total: add a row for sets of words that less
# than 1 - slack of arc mass enters. When there is no such set, the marginals are a mixture of trees.
# Returns whether the arcs in use have a cycle.
cdef int add_violated_sets(Program* program, const Scope* scope, double slack) except -1 nogil:
    cdef Arena* arena = &program.space.temp
    cdef Arena mark = arena[0]
    cdef Py_ssize_t part, n = scope.shape.rows
    cdef Py_ssize_t arc, n_labels = scope.shape.cols // n
    cdef bint in_place = scope.start >= 0 and n_labels == 1
    cdef double* arcs = program.marginals + scope.start if in_place else doubles(arena, n * n)
    cdef Network network
    if not in_place:
        for arc in range(n * n):
            arcs[arc] = 0
            for part in range(arc * n_labels, (arc + 1) * n_labels):
                arcs[arc] += literal_value(program, scope.literals[part])
    open_network(&network, n, arena)
    clear_network(&network, slack)
    connect(&network, arcs)
    start_search(&network)
    while find_violated_set(&network, program.space):
        add_set(program, &network, scope)
    arena[0] = mark
    return network.cyclic
