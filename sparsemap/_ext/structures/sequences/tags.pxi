"""Tag sequences. The layout of their extra scores is in viterbi.pxi."""


cdef double MAX_CELLS = 1_000_000  # in the tables of one sequence


cdef enum ExtraArray:
    START
    END
    TRANSITIONS


cdef class SequenceOracle(Structure):
    cdef bint shared

    def __init__(self, bint shared):
        self.shared = shared

    def as_tables(self, int rows, int cols, extra):
        if rows < 2 or <double>rows * cols * cols > MAX_CELLS:
            return None
        steps = np.zeros((rows - 1, cols, cols)) + extra[2 * cols:].reshape(-1, cols, cols)
        steps[0] += extra[:cols, None]
        steps[rows - 2] += extra[cols:2 * cols]
        parts = np.indices((cols, cols)).reshape(2, -1).T + [0, cols]
        return cols * np.arange(rows - 1), parts, steps.reshape(rows - 1, -1)

    cdef inline Py_ssize_t step(self, const Shape* shape) noexcept nogil:
        return 0 if self.shared else <Py_ssize_t>shape.cols * shape.cols

    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        drop_padded_rows(scope, real, 1)

    cdef int locate_extra(self, const Scope* scope, int array, int start, int size, int* positions) noexcept nogil:
        if array == TRANSITIONS and not self.shared:
            return locate_by_row(scope, 1, start, size, positions)
        return Structure.locate_extra(self, scope, array, start, size, positions)

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width, shape.extra_width = shape.rows, shape.rows + 1
        shape.scratch = <size_t>shape.rows * shape.cols * sizeof(double)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int n = shape.rows, k = shape.cols
        if not viterbi(scores, extra, extra + 2 * k, self.step(shape), n, k, vertex, <double*>scratch):
            return 0
        write_path(vertex, n, k, self.step(shape))
        return 1

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        cdef int part, k = shape.cols
        cdef double* table = <double*>scratch
        add_futures(scores, extra, extra + 2 * k, self.step(shape), shape.rows, k, table, doubles(arena, 3 * k))
        for part in vertex[:shape.rows]:
            regrets[part] = table[part] - best_other(table + part - part % k, k, part % k)
        return 0

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        if scope.shape.rows < 2:
            return 0
        cdef Block* block = add_solver_block(program, scope)
        scope.projector = new_chain(scope, program.space, program.weights + block.start, self.step(&scope.shape))
        block.projector = scope.projector
        return 1
