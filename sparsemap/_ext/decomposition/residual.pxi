"""The residual of peeling: what is left of the marginals, and the slack of each constraint that it must keep to."""


# What stopped a structure: a limit, or for a part, 0 <= left or left <= mass.
cdef enum Kind:
    LIMIT
    EMPTY
    FULL


cdef struct Step:
    double probability
    double slack  # of the structure in that constraint
    Kind kind
    int index


cdef struct Limit:
    double room  # its slack in what is left
    double slack  # and in the last structure
    bint tight


# A part's entry in one limit.
cdef struct Link:
    Link* next
    int limit
    int sign


# Vectors are over the factor's parts, and start at index -1.
cdef struct Peeler:
    Program* program
    Scope* scope
    Arena* arena
    int size, width
    int* part_of  # each variable
    bint has_upper_bounds  # some part's upper bound does not follow from the limits
    double mass
    double* left
    double* on  # the last structure
    int* last  # the same, as a list
    double* tie_breaker  # breaks ties, at random because an order by the marginals runs into lazy rows; -inf if used up
    unsigned int seed
    bint likeliest  # start from the structure nearest to the marginals
    double* tight_sum  # the sum of the tight constraints, which a structure obeys if it reaches `tight_total`
    double tight_total
    double* scores
    SparseMatrix limits  # <row, left> <= tag * mass
    Limit* states
    Link** columns  # of the limits, for each part
    int n_linked  # limits
    int n_imported  # of the program's rows
    Step* steps
    int* vertices
    Py_ssize_t count, room


cdef inline double slack_of(const Peeler* self, int limit, const double* x, double mass) noexcept nogil:
    return self.limits.tags[limit] * mass - row_dot(&self.limits, limit, x)


cdef void set_tight(Peeler* self, Kind kind, int index, bint tight) noexcept nogil:
    cdef double sign = 1 if tight else -1
    if kind == EMPTY:
        self.tie_breaker[index] = -INFINITY if tight else 0.01 * noise(index, self.seed) - 1
    elif kind == FULL:
        self.tight_sum[index], self.tight_total = self.tight_sum[index] + sign, self.tight_total + sign
    else:
        add_row_to(&self.limits, index, sign, self.tight_sum)
        self.states[index].tight, self.tight_total = tight, self.tight_total + sign * self.limits.tags[index]


cdef int limit_sum(Peeler* self, const Block* block, int sign, int bound) except -1 nogil:
    cdef int i
    reserve(&self.limits, block.end - block.start)
    for i in range(block.start, block.end):
        append(&self.limits, self.part_of[i], sign)
    return close_row(&self.limits, sign * bound)


cdef int import_counts(Peeler* self) except -1 nogil:
    cdef const Block* block
    for block in self.program.blocks[:self.program.n_blocks]:
        self.has_upper_bounds |= block.kind == BOX or block.upper > 1
        if block.kind != BOX and block.lower < block.upper:
            if block.lower > 0:
                limit_sum(self, block, -1, block.lower)
            if block.upper == 1 or block.upper < block.end - block.start:
                limit_sum(self, block, 1, block.upper)
    return 0


cdef int link_limits(Peeler* self) except -1 nogil:
    cdef const SparseMatrix* limits = &self.limits
    cdef Link* link = <Link*>take(self.arena, (limits.size - limits.starts[self.n_linked]) * sizeof(Link))
    cdef const Entry* entry
    cdef int i
    self.states = <Limit*>enlarged(self.arena, self.states, self.n_linked * sizeof(Limit), limits.count * sizeof(Limit))
    for i in range(self.n_linked, limits.count):
        self.states[i] = Limit(slack_of(self, i, self.left, self.mass), slack_of(self, i, self.on, 1), False)
        for entry in limits.entries[limits.starts[i]:limits.starts[i + 1]]:
            link[0] = Link(self.columns[entry.index], i, <int>entry.coefficient)
            self.columns[entry.index], link = link, link + 1
    self.n_linked = limits.count
    return 0


cdef void switch_to(Peeler* self, const int* vertex) noexcept nogil:
    """Only the few parts that change touch the limits."""
    cdef const Link* link
    cdef int part, turn
    add_at(self.on, vertex, self.width, 2)
    for turn in range(2):
        for part in (vertex if turn else self.last)[:self.width]:
            link = self.columns[part] if part >= 0 and self.on[part] == 1 + turn else NULL
            while link != NULL:
                self.states[link.limit].slack -= link.sign * (2 * turn - 1)
                link = link.next
            self.on[part] = turn if turn or self.on[part] == 1 else self.on[part]
    memcpy(self.last, vertex, self.width * sizeof(int))


cdef void deduct(Peeler* self, double probability) noexcept nogil:
    """Take that much of the last structure from what is left."""
    cdef Limit* limit
    self.mass -= probability
    add_at(self.left, self.last, self.width, -probability)
    for limit in self.states[:self.limits.count]:
        limit.room -= probability * limit.slack


cdef int import_rows(Peeler* self) except -1 nogil:
    """Every structure meets the equalities, so those are left out. All coefficients are 1 or -1."""
    cdef const SparseMatrix* rows = &self.program.matrix
    cdef const Constraint* constraint
    cdef const Entry* entry
    cdef int row, sign
    for row in range(self.n_imported, rows.count):
        constraint = self.program.constraints + row
        if constraint.lowest == 0 or constraint.highest == 0:
            sign = 1 if constraint.lowest == 0 else -1
            reserve(&self.limits, rows.starts[row + 1] - rows.starts[row])
            for entry in rows.entries[rows.starts[row]:rows.starts[row + 1]]:
                append(&self.limits, self.part_of[entry.index], sign * entry.coefficient)
            close_row(&self.limits, sign * <int>constraint.bound)
    self.n_imported = rows.count
    return link_limits(self)


cdef double* part_vector(Peeler* self) except NULL nogil:
    return <double*>memset(doubles(self.arena, self.size + 1), 0, (self.size + 1) * sizeof(double)) + 1


cdef int open_peeler(Peeler* self, Program* program) except -1 nogil:
    cdef int part
    memset(self, 0, sizeof(Peeler))
    self.program, self.scope, self.arena, self.mass = program, program.scopes, &program.space.item, 1
    self.size, self.width = self.scope.shape.rows * self.scope.shape.cols, self.scope.shape.width
    self.left, self.on, self.tie_breaker = part_vector(self), part_vector(self), part_vector(self)
    self.tight_sum, self.scores, self.part_of = part_vector(self), part_vector(self), ints(self.arena, program.size)
    for part in range(self.size):
        if self.scope.literals[part] != PADDING:
            self.part_of[program.homes[self.scope.literals[part]]] = part
            self.left[part] = program.marginals[program.homes[self.scope.literals[part]]]
    self.last = <int*>memset(ints(self.arena, self.width), -1, self.width * sizeof(int))
    self.columns = <Link**>memset(take(self.arena, self.size * sizeof(Link*)), 0, self.size * sizeof(Link*))
    open_matrix(&self.limits, self.arena)
    import_counts(self)
    return import_rows(self)


cdef void start_on_face(Peeler* self, double tie, const double* direction, double nudge) noexcept nogil:
    cdef int i
    for i in range(self.limits.count):
        if self.states[i].room <= 10 * tie:
            set_tight(self, LIMIT, i, True)
        self.states[i].room += nudge * slack_of(self, i, direction, 0)
    for i in range(self.size):
        set_tight(self, EMPTY, i, self.left[i] <= tie)
        if self.left[i] >= 1 - tie:
            set_tight(self, FULL, i, True)
        self.left[i] += nudge * direction[i]
