"""The k best structures, from any MAP oracle with 0/1 vertices, by the partition of Lawler (1972).

A structure splits the rest of its class into one class for each of its parts: those that keep the earlier parts
and lack this one. If it has unused places, further classes keep them all and add another. Classes wait in a heap
under an upper bound from `Structure.bound_regrets`, and most never reach the top, so they cost no oracle call.
"""


cdef struct Split:
    double regret
    int part


# A structure that has been listed. It was the best of the class `index` of its parent.
cdef struct Node:
    const Node* parent
    int index
    double score
    Split* splits  # its own parts and then the others, each by ascending regret
    int n_own, n_splits


cdef struct Class:
    double bound
    bint solved  # the bound is its best score
    const Node* node
    int index


cdef struct Search:
    const Scope* scope
    Workspace* space
    Py_ssize_t size
    const double* scores
    double* constrained  # the scores within one class
    double forced  # a score that no best structure does without
    double* regrets
    int* vertex
    void* scratch
    Class* heap
    Py_ssize_t n_classes, room


cdef inline bint precedes(const Class* a, const Class* b) noexcept nogil:
    return a.bound > b.bound or (a.bound == b.bound and a.solved > b.solved)


cdef int push(Search* search, Class entry) except -1 nogil:
    cdef Py_ssize_t at = search.n_classes
    if at == search.room:
        search.room = 2 * at + 16
        search.heap = <Class*>enlarged(&search.space.item, search.heap, at * sizeof(Class), search.room * sizeof(Class))
    while at and precedes(&entry, search.heap + (at - 1) // 2):
        search.heap[at], at = search.heap[(at - 1) // 2], (at - 1) // 2
    search.heap[at] = entry
    search.n_classes += 1
    return 0


cdef Class pop(Search* search) noexcept nogil:
    cdef Class* heap = search.heap
    cdef Py_ssize_t child = 1, at = 0, last = search.n_classes - 1
    cdef Class top = heap[0]
    while child < last:
        child += child + 1 < last and precedes(heap + child + 1, heap + child)
        if not precedes(heap + child, heap + last):
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at], search.n_classes = heap[last], last
    return top


cdef int offer(Search* search, const Node* node, int index) except -1 nogil:
    return push(search, Class(node.score - node.splits[index].regret, False, node, index))


cdef int solve_class(Search* search, const Node* node, int index, double* score) except -1 nogil:
    """Leave its best structure in `vertex`, or return 0 if it is empty."""
    cdef const Scope* scope = search.scope
    cdef int i, missing = 0
    cdef bint on
    memcpy(search.constrained, search.scores, search.size * sizeof(double))
    while node != NULL:
        for i in range(index + 1):
            on = (i < node.n_own) != (i == index)
            search.constrained[node.splits[i].part], missing = search.forced if on else -INFINITY, missing + on
        node, index = node.parent, node.index
    spend(search.space, search.size * (10.0 + scope.shape.width + scope.shape.cols * (scope.extra_size > 0)))
    if not (<Structure>scope.structure).best(
        &scope.shape, search.constrained, scope.extra, search.vertex, search.scratch
    ):
        return 0
    score[0] = 0
    for i in search.vertex[:scope.shape.width]:
        if i >= 0:
            score[0], missing = score[0] + search.scores[i], missing - (search.constrained[i] == search.forced)
    for i in search.vertex[scope.shape.width:scope.shape.width + scope.shape.extra_width]:
        score[0] += scope.extra[i] if i >= 0 else 0
    return missing == 0


cdef int by_regret(const void* first, const void* second) noexcept nogil:
    cdef const Split* a = <const Split*>first
    cdef const Split* b = <const Split*>second
    return a.part - b.part if a.regret == b.regret else 1 if a.regret > b.regret else -1


cdef inline int list_split(Search* search, int part, Split* split) noexcept nogil:
    """Returns whether the class can hold anything. The part is not looked at again."""
    cdef double score = search.constrained[part]
    search.constrained[part], split[0] = -INFINITY, Split(max(search.regrets[part], 0.0), part)
    return -INFINITY < score < search.forced and split.regret < INFINITY


cdef int partition(Search* search, Class source, double score) except -1 nogil:
    """Split the class that was solved last."""
    cdef const Scope* scope = search.scope
    cdef Arena mark = search.space.temp
    cdef Node* node = <Node*>take(&search.space.item, sizeof(Node))
    cdef Split* splits = <Split*>take(&search.space.temp, (search.size + 1) * sizeof(Split))
    cdef int part, n_own, count = 0
    cdef bint has_room = False
    fill(search.regrets, search.size, 0)
    (<Structure>scope.structure).bound_regrets(
        &scope.shape, search.constrained, scope.extra, search.vertex, search.scratch, search.regrets, &search.space.temp
    )
    for part in search.vertex[:scope.shape.width]:
        has_room |= part < 0
        if part >= 0:
            count += list_split(search, part, splits + count)
    n_own = count
    if has_room:
        for part in range(search.size):
            count += list_split(search, part, splits + count)
    qsort(splits, n_own, sizeof(Split), by_regret)
    qsort(splits + n_own, count - n_own, sizeof(Split), by_regret)
    splits = <Split*>enlarged(&search.space.item, splits, count * sizeof(Split), count * sizeof(Split))
    node[0], search.space.temp = Node(source.node, source.index, score, splits, n_own, count), mark
    if n_own:
        offer(search, node, 0)
    if count > n_own:
        offer(search, node, n_own)
    return 0


cdef int open_search(Search* search, const Scope* scope, const double* scores, Workspace* space) except -1 nogil:
    cdef Arena* arena = &space.item
    cdef Py_ssize_t size = scope.shape.rows * scope.shape.cols
    cdef double most = scope.shape.width * largest_size(scores, size)
    most += scope.shape.extra_width * largest_size(scope.extra, scope.extra_size)
    search[0] = Search(
        scope, space, size, scores, doubles(arena, size), 3 * most or 1, doubles(arena, size),
        ints(arena, scope.shape.width + scope.shape.extra_width), take(arena, scope.shape.scratch), NULL, 0, 0,
    )
    return push(search, Class(INFINITY, True, NULL, 0))


cdef class KBestJob(OracleJob):
    """Writes each structure's choices, best first, and the positions of its scores and extra scores.

    `positions` is (items, k, places). `missing` is (items, k), and is cleared for each structure that is found.
    """

    cdef View positions, missing
    cdef Py_ssize_t k

    def __init__(self, problem, count, inputs, labels, choices, positions, missing, first=None):
        self.k = missing.shape[missing.ndim - 1]
        OracleJob.__init__(self, problem, count, inputs, labels, choices, first, self.k)
        self.positions, self.missing = rows_of(positions, count * self.k), rows_of(missing, count)

    cdef void write(self, const Search* search, Py_ssize_t item, Py_ssize_t rank) noexcept nogil:
        cdef long long* positions = <long long*>self.positions.at(item * self.k + rank, 0)
        cdef const Scope* scope = search.scope
        cdef int i, part
        for i in range(scope.shape.width + scope.shape.extra_width):
            part = search.vertex[i]
            if part >= 0:
                positions[i] = scope.literals[part] if i < scope.shape.width else scope.extra_positions[part]
        self.write_choices(scope, search.vertex, item * self.k + rank)
        self.missing.at(item, 0)[rank] = False

    cdef int decode(self, Py_ssize_t item, Scope* scope, double* scores, Extremes* extremes) except -1 nogil:
        cdef Search search
        cdef Class top
        cdef Py_ssize_t rank = 0
        cdef double score
        open_search(&search, scope, scores, scope.shape.space)
        while search.n_classes and rank < self.k:
            top = pop(&search)
            if not top.solved and top.index + 1 != top.node.n_own and top.index + 1 != top.node.n_splits:
                offer(&search, top.node, top.index + 1)
            if not solve_class(&search, top.node, top.index, &score):
                continue
            if not top.solved and search.n_classes and score < search.heap.bound:
                push(&search, Class(score, True, top.node, top.index))
                continue
            note_vertex(extremes, scope, search.vertex)
            self.write(&search, item, rank)
            rank += 1
            if rank < self.k:
                partition(&search, top, score)
        return rank > 0
