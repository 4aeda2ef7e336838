"""Alignments: monotone paths through a grid, within a band around its diagonal."""


cdef bint is_plain(const Input* source, const int* literals, Py_ssize_t count) noexcept nogil:
    """Whether none of these parts is in gold, or has a score that must be refused."""
    cdef int literal
    cdef bint plain = True
    for literal in literals[:count]:
        plain &= read(source.scores, literal) < INFINITY and (source.gold == NULL or source.gold[literal] == 0)
    return plain


cdef class AlignmentOracle(Structure):
    """Its packed twin sees only the band's parts, and finds the number of columns in its settings."""

    cdef bint monotonic, packed
    cdef int band
    cdef AlignmentOracle twin

    def __init__(self, bint monotonic, band, bint packed=False):
        self.monotonic, self.band, self.packed = monotonic, 2**30 if band is None else min(band, 2**30), packed
        if band is not None and not packed:
            self.twin = AlignmentOracle(monotonic, band, True)

    cdef inline int cols_of(self, const Shape* shape) noexcept nogil:
        return <int>shape.settings[0] if self.packed else shape.cols

    cdef inline bint open_network(self, Warping* warping, const Shape* shape, void* scratch) noexcept nogil:
        """Returns whether there is any path."""
        if self.monotonic and shape.rows < self.cols_of(shape):
            return False
        open_warping(warping, shape.rows, self.cols_of(shape), self.band, self.monotonic, self.packed, scratch)
        return True

    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        drop_padded_rows(scope, real, 1)
        drop_padded_cols(scope, real)

    cdef int prune(self, Scope* scope, const Input* source, Arena* arena) except -1 nogil:
        cdef int i, j, n = scope.shape.rows, m = scope.shape.cols, width = widest_run(n, m, self.band)
        cdef const int* row
        cdef Run run
        if 2 * width > m or (self.monotonic and n < m):
            return 0
        cdef int* literals = ints(arena, <size_t>n * width)
        cdef double* settings = doubles(arena, 1)
        for i in range(n):
            run, row = run_of(i, n, m, self.band, self.monotonic), scope.literals + i * m
            if not (is_plain(source, row, run.low) and is_plain(source, row + run.high, m - run.high)):
                return 0
            for j in range(width):
                literals[i * width + j] = row[run.low + j] if run.low + j < run.high else PADDING
        settings[0] = m
        scope.structure, scope.literals = <void*>self.twin, literals
        scope.shape.cols, scope.shape.settings = width, settings
        return 0

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width = shape.rows if self.monotonic else shape.rows + shape.cols - 1
        shape.scratch = warping_scratch(shape.rows, shape.cols, self.band)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef Py_ssize_t place, i = shape.rows - 1, j = self.cols_of(shape) - 1
        cdef const double* above
        cdef double diagonal, up, left
        cdef Warping warping
        if not self.open_network(&warping, shape, scratch):
            return 0
        relax_from_source(&warping.base, scores)
        if row_of(&warping, i)[j] == -INFINITY:
            return 0
        for place in range(shape.width):
            vertex[place] = warping.runs[i].origin + j if i >= 0 else -1
            if i >= 0:
                above = row_of(&warping, i - 1)
                diagonal, up, left = above[j - 1], above[j], -INFINITY if self.monotonic else row_of(&warping, i)[j - 1]
                i, j = i - (max(diagonal, up) >= left), j - (diagonal >= up or left > up)
        return 1

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        """Only a corner of a diagonal step can join a path, and only if there are steps to the right."""
        cdef int place, part, before, m = shape.cols
        fill(regrets, <Py_ssize_t>shape.rows * m, INFINITY)
        for place in range(shape.width):
            part, before = vertex[place], vertex[place + 1] if place + 1 < shape.width else -1
            if part >= 0:
                regrets[part] = 0
            if before >= 0 and part - before == m + 1 and not self.monotonic:
                regrets[part - 1], regrets[part - m] = -scores[part - 1], -scores[part - m]
        return 0

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef Warping* warping = <Warping*>take(&program.space.item, sizeof(Warping))
        if not self.open_network(warping, &scope.shape, take(&program.space.item, scope.shape.scratch)):
            return 0
        return describe_flow(program, scope, &warping.base)
