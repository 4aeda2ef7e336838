"""Lists the sequences of a chain's solution by *splitting*, in time linear in the size of the list.

The list starts as one empty sequence of probability 1, and grows a position at a time. The sequences that end in a tag
wait there in a queue. Each transition that leaves the tag takes its flow from the front of that queue, and splits the
sequence that it needs only in part. Each split adds one dimension, so the list spans the face. A probability is a sum
of a few flows from each step, so its derivative stays moderate.
"""


cdef struct Splitter:
    Hull hull
    SparseMatrix rows  # as decomposition.pyx describes them
    int n_variables
    int* behind  # for each sequence, the next in its queue, or -1
    # These are for each variable, and for the start at index -1.
    int* fronts
    int* backs
    int* exits  # the transitions that have yet to leave it


cdef inline void extend(Splitter* self, int sequence, const Passage* passage) noexcept nogil:
    self.hull.vertices[<size_t>sequence * self.hull.width + passage.position] = passage.head
    if self.fronts[passage.head] < 0:
        self.fronts[passage.head] = sequence
    else:
        self.behind[self.backs[passage.head]] = sequence
    self.backs[passage.head], self.behind[sequence] = sequence, -1


cdef inline int take_front(Splitter* self, const Passage* passage) noexcept nogil:
    cdef int sequence = self.fronts[passage.tail]
    self.fronts[passage.tail] = self.behind[sequence]
    extend(self, sequence, passage)
    return sequence


cdef int take_flow(Splitter* self, const Passage* passage, const SparseMatrix* lifts, double flow) except -1 nogil:
    """For a transition that is not the last to leave its tag."""
    cdef double* mixture = self.hull.mixture
    cdef const Entry* entry
    cdef int taken, new = self.rows.count
    cdef size_t width = self.hull.width
    cdef int* front = self.fronts + passage.tail
    reserve(&self.rows, self.n_variables + new)
    for entry in lifts.entries[lifts.starts[passage.lift]:lifts.starts[passage.lift + 1]]:
        append(&self.rows, entry.index, entry.coefficient)
    while self.behind[front[0]] >= 0 and mixture[front[0]] < flow:
        taken = take_front(self, passage)
        append(&self.rows, self.n_variables + taken, -1)
        flow -= mixture[taken]
    # Where the flow ends between two sequences, one of the two pieces is empty but for rounding.
    mixture[new] = 0 if flow < tolerances.LEAST_FLOW else flow
    if mixture[front[0]] - flow < tolerances.LEAST_FLOW:
        mixture[new] = mixture[front[0]]
    mixture[front[0]] -= mixture[new]
    memcpy(self.hull.vertices + new * width, self.hull.vertices + front[0] * width, passage.position * sizeof(int))
    extend(self, new, passage)
    return close_row(&self.rows, front[0])


cdef void shuffle(Passage* passages, int count, unsigned int seed) noexcept nogil:
    """Within each step."""
    cdef int i, other, first = 0
    for i in range(count):
        first = i if passages[i].position != passages[first].position else first
        other = first + <int>((i - first + 1) * (noise(i, seed) + 1) / 2)
        passages[i], passages[other] = passages[other], passages[i]


cdef int open_splitter(Splitter* self, Arena* arena, int n_variables, int count, int n) except -1 nogil:
    memset(self, 0, sizeof(Splitter))
    self.n_variables, self.behind = n_variables, ints(arena, count)
    self.fronts = <int*>memset(ints(arena, n_variables + 1), -1, (n_variables + 1) * sizeof(int)) + 1
    self.exits = <int*>memset(ints(arena, n_variables + 1), 0, (n_variables + 1) * sizeof(int)) + 1
    self.backs = ints(arena, n_variables + 1) + 1
    self.hull.factor.size, self.hull.width, self.hull.scale = count, n, 1
    self.hull.vertices, self.hull.mixture = ints(arena, <size_t>count * n), doubles(arena, count)
    self.hull.ones = self.hull.mixture  # Splitting has no use for them.
    self.hull.mixture[0], self.behind[0], (self.fronts - 1)[0] = 1, -1, 0
    open_matrix(&self.rows, arena)
    return close_row(&self.rows, 0)


cdef int are_connected(const Face* face, const Passage* passages, int count, Arena* arena) except -1 nogil:
    """Whether all tags have a way in and a way out. One whose mass is as small as the tolerance may lack either."""
    cdef char* ways = <char*>memset(take(arena, face.size + 1), 0, face.size + 1) + 1
    cdef const Passage* passage
    cdef int i
    for passage in passages[:count]:
        ways[passage.head] |= 1
        ways[passage.tail] |= 2
    for i in range(face.size):
        if ways[i] != (3 if i < face.cells[face.n_cells - 1].start else 1):
            return 0
    return 1


# Turns the face of a lone chain into a list of sequences, unless rounding has left some tag without transitions.
cdef int split_chain(const Chain* chain, Face* face, const int* slots, Passage* passages, int count) except -1 nogil:
    cdef Arena* arena = &chain.base.space.item
    cdef int n_sequences = count - face.cells[chain.n - 1].start
    cdef double* marginals = doubles(arena, face.size)
    cdef const Passage* passage
    cdef Splitter self
    cdef Py_ssize_t i
    if not are_connected(face, passages, count, arena):
        return 0
    check_listed(n_sequences, chain.n)
    open_splitter(&self, arena, face.size, n_sequences, chain.n)
    for i in range(chain.n * chain.k):
        if slots[i] >= 0:
            marginals[slots[i]] = marginals_at(chain, i // chain.k)[i % chain.k]
    if chain.base.listing.random:
        shuffle(passages, count, chain.base.listing.seed)
    for passage in passages[:count]:
        self.exits[passage.tail] += 1
    for passage in passages[:count]:
        self.exits[passage.tail] -= 1
        if self.exits[passage.tail]:
            take_flow(&self, passage, &face.lifts, row_dot(&face.lifts, passage.lift, marginals))
        else:
            while self.fronts[passage.tail] >= 0:
                take_front(&self, passage)
        spend(chain.base.space, 20.0 * (chain.n + self.rows.count // chain.k))
    face.matrix, face.n_cells, face.lifts.count, face.lifts.size = self.rows, 0, 0, 0
    close_cell(face, SPLIT, 0).hull = self.hull
    return 0
