"""A column of bits under a budget, with an extra part for each two neighbours that are both on.

The settings are the budget, and whether it must be spent.
"""


# Row t holds the best scores of the first t positions, for counts from low[t] to high[t] and with -inf on both
# sides: first with the last position off, and then with it on. Neither bound falls, or rises by more than one.
cdef struct CountLattice:
    Py_ssize_t n, stride
    int cost  # of a position; 0 where the budget cannot bind, which leaves one count
    int* low
    int* high
    int* guide  # the counts along the last best path
    double* table


cdef inline bint counts(const Shape* shape) noexcept nogil:
    return shape.settings[0] < shape.rows or shape.settings[1]


cdef inline CountLattice lattice_in(const Shape* shape, int breadth, void* scratch) noexcept nogil:
    cdef Py_ssize_t rows = shape.rows + 1
    cdef int* lists = <int*>scratch
    return CountLattice(
        shape.rows, breadth + 3, counts(shape), lists, lists + rows, lists + 2 * rows, <double*>scratch + 2 * rows
    )


cdef inline double* off_at(const CountLattice* lattice, Py_ssize_t t) noexcept nogil:
    return lattice.table + 2 * t * lattice.stride + 1 - lattice.low[t]


cdef vectorised fill_lattice(const CountLattice* lattice, const double* scores, const double* bonuses) noexcept nogil:
    cdef Py_ssize_t t, count, low, high, stride = lattice.stride, cost = lattice.cost
    cdef double* row = off_at(lattice, 0)
    cdef const double* last
    cdef double score, bonus
    (row - 1)[0] = row[1] = row[stride - 1] = row[stride] = row[stride + 1] = -INFINITY
    row[0] = 0
    for t in range(1, lattice.n + 1):
        last, row, low, high = row, off_at(lattice, t), lattice.low[t], lattice.high[t]
        score, bonus = scores[t - 1], bonuses[t - 2] if t > 1 else 0
        for count in range(low, high + 1):
            row[count] = max(last[count], last[stride + count])
        for count in range(low, high + 1):
            row[stride + count] = score + max(last[count - cost], last[stride + count - cost] + bonus)
        row[low - 1] = row[high + 1] = row[stride + low - 1] = row[stride + high + 1] = -INFINITY


cdef bint read_path(const CountLattice* lattice, const Shape* shape, const double* bonuses, int* vertex) noexcept nogil:
    cdef Py_ssize_t t, i, count = 0, found = 0, stride = lattice.stride
    cdef const double* row = off_at(lattice, lattice.n)
    cdef double best = -INFINITY
    cdef bint on = False, next_on = False
    for i in range(lattice.low[lattice.n], lattice.high[lattice.n] + 1):
        if max(row[i], row[stride + i]) > best:
            best, count = max(row[i], row[stride + i]), i
    if best == -INFINITY:
        return False
    for i in range(shape.width + shape.extra_width):
        vertex[i] = -1
    for t in range(lattice.n, 0, -1):
        row = off_at(lattice, t)
        on = row[stride + count] + (bonuses[t - 1] if next_on else 0) > row[count]
        if on:
            vertex[found] = t - 1
            if next_on:
                vertex[shape.width + found - 1] = t - 1
            found, count = found + 1, count - lattice.cost
        next_on = on
    return True


cdef class HighlightsOracle(Structure):
    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        drop_padded_rows(scope, real, 1)

    cdef int locate_extra(self, const Scope* scope, int array, int start, int size, int* positions) noexcept nogil:
        return locate_by_row(scope, 1, start, size, positions)

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width = <int>min(shape.settings[0], <double>shape.rows)
        shape.extra_width = max(0, shape.width - 1)
        shape.scratch = (shape.rows + 1) * (2 * <size_t>shape.width * counts(shape) + 8) * sizeof(double)

    cdef int search(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch, int reach
    ) noexcept nogil:
        cdef int t, budget = shape.width * counts(shape)
        cdef CountLattice lattice = lattice_in(shape, min(budget, 2 * reach), scratch)
        if shape.settings[1] and shape.settings[0] > shape.rows:
            return 0
        for t in range(shape.rows + 1):
            lattice.low[t] = max(0, budget - shape.rows + t) if shape.settings[1] else 0
            lattice.high[t] = min(t, budget)
            if reach < shape.rows:
                lattice.low[t] = max(lattice.low[t], lattice.guide[t] - reach)
                lattice.high[t] = min(lattice.high[t], lattice.guide[t] + reach)
        fill_lattice(&lattice, scores, extra)
        return read_path(&lattice, shape, extra, vertex)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        return self.search(shape, scores, extra, vertex, scratch, shape.rows)

    cdef bint shortlist(self, const Shape* shape, const double* scores, const int* best, void* scratch) noexcept nogil:
        cdef int* guide = lattice_in(shape, 0, scratch).guide
        cdef int t
        if shape.width * counts(shape) < 4 * tuning.COUNT_REACH:
            return False
        for t in range(shape.rows + 1):
            guide[t] = 0
        for t in best[:shape.width]:
            guide[t + 1] = t >= 0
        for t in range(shape.rows):
            guide[t + 1] += guide[t]
        return True

    cdef int best_shortlisted(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        return self.search(shape, scores, extra, vertex, scratch, tuning.COUNT_REACH)

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        # Pairs along a chain are exact. With a budget row they would admit mixtures of structures that break it.
        return 0 if counts(&scope.shape) else describe_pairs(program, scope, 1)

    cdef int finish_extra(self, Program* program, Scope* scope, Face* face, const int* slots) except -1 nogil:
        return finish_pairs(program, scope, 1, face, slots)
