"""Bipartite matchings. Their one optional setting is a budget of pairs."""


cdef inline int budget_of(const Shape* shape) noexcept nogil:
    """Cut down to one more than the shorter side."""
    return <int>min(shape.settings[0], min(shape.rows, shape.cols) + 1.0)


cdef inline int part_of(const Shape* shape, int fewer, int more) noexcept nogil:
    return more * shape.cols + fewer if shape.rows > shape.cols else fewer * shape.cols + more


cdef class MatchingOracle(Structure):
    cdef bint partial  # with a budget, whether fewer pairs are allowed

    def __init__(self, bint partial):
        self.partial, self.solves_alone = partial, True

    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        drop_padded_rows(scope, real, 1)
        drop_padded_cols(scope, real)

    cdef bint chooses_padding(self, const Scope* scope, const char* gold) noexcept nogil:
        """A row may stay unmatched, so a choice of a padded column would otherwise pass for that."""
        cdef int row, literal, lost = 0, cols = scope.padded.cols
        for row in scope.kept_rows[:scope.shape.rows]:
            for literal in scope.padded.literals[row * cols:(row + 1) * cols]:
                lost += literal >= 0 and gold[literal] == CHOSEN
        for literal in scope.literals[:scope.shape.rows * scope.shape.cols]:
            lost -= literal >= 0 and gold[literal] == CHOSEN
        return lost > 0

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width = min(shape.rows, shape.cols)
        if shape.settings != NULL:
            shape.width = min(shape.width, budget_of(shape))
        shape.scratch = (<size_t>shape.rows * shape.cols + 7 * <size_t>max(shape.rows, shape.cols)) * sizeof(double)

    cdef inline Assignment state_in(self, const Shape* shape, const double* scores, void* scratch) noexcept nogil:
        if shape.rows > shape.cols:
            return open_assignment(<double*>scratch + 7 * shape.rows, shape.cols, shape.rows, self.partial, scratch)
        return open_assignment(scores, shape.rows, shape.cols, self.partial, scratch)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef Assignment state = self.state_in(shape, scores, scratch)
        cdef Py_ssize_t i, j, count = 0, few = state.n_rows, many = state.n_cols
        if shape.rows > shape.cols:
            for j in range(many):
                for i in range(few):
                    (<double*>state.scores)[i * many + j] = scores[j * few + i]
        if shape.settings == NULL and not match_rows(&state, shape.space):
            return 0
        if shape.settings != NULL and not match_count(&state, budget_of(shape), shape.space):
            return 0
        for i in range(few):
            if state.column_of[i] >= 0:
                vertex[count] = part_of(shape, i, state.column_of[i])
                count += 1
        for i in range(count, shape.width):
            vertex[i] = -1
        return 1

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        """A row that gives up its column loses the slack of its next choice, and so does the column."""
        cdef Assignment state = self.state_in(shape, scores, scratch)
        cdef double* column_loss = doubles(arena, state.n_cols)
        cdef const double* line
        cdef double value, slack, row_loss
        cdef bint may_be_free = self.partial or state.n_rows < state.n_cols
        cdef int i, j, own
        fill(column_loss, state.n_cols, INFINITY)
        for i in range(state.n_rows):
            line, own = state.scores + i * state.n_cols, state.column_of[i]
            if self.partial:
                for j in range(state.n_cols):
                    slack = -line[j] if own < 0 and state.row_of[j] < 0 else INFINITY
                    regrets[part_of(shape, i, j)] = 0 if j == own else slack
            if shape.settings != NULL:
                continue
            value = 0 if own < 0 else line[own] - state.prices[own]
            row_loss = value if self.partial else INFINITY
            for j in range(state.n_cols):
                slack = value + state.prices[j] - line[j] if j != own else INFINITY
                row_loss, column_loss[j] = min(row_loss, slack), min(column_loss[j], slack)
            if own >= 0:
                regrets[part_of(shape, i, own)] = row_loss
        if shape.settings != NULL:
            return 0
        for j in range(state.n_cols):
            if state.row_of[j] >= 0:
                slack = min(column_loss[j], state.prices[j]) if may_be_free else column_loss[j]
                regrets[part_of(shape, state.row_of[j], j)] += slack
        return 0

    cdef int solve_alone(self, Program* program, Scope* scope, Face* face, Effort* effort) except -1 nogil:
        """Without a budget, this is transport with masses of 1."""
        cdef int rows = scope.shape.rows, cols = scope.shape.cols
        if scope.shape.settings != NULL:
            return STOPPED
        cdef bint open_rows = self.partial or rows > cols, open_cols = self.partial or cols > rows
        cdef Sums sums = Sums(NULL, NULL, NULL, False, open_rows, open_cols, 0, True)
        return solve_sums(sums, program, scope, face, effort)

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef int i, j, side, rows = scope.shape.rows, cols = scope.shape.cols
        cdef int* line = ints(&program.space.item, rows)
        cdef bint full = not self.partial and scope.shape.settings == NULL
        reserve(&program.matrix, rows * cols)
        # The shorter side goes first, so that it gets the blocks.
        for side in range(2):
            if (side == 0) == (rows <= cols):
                for i in range(rows):
                    add_count(program, scope.literals + i * cols, cols, rows <= cols and full, 1)
                continue
            for j in range(cols):
                for i in range(rows):
                    line[i] = scope.literals[i * cols + j]
                add_count(program, line, rows, cols <= rows and full, 1)
        if scope.shape.settings != NULL:
            i = budget_of(&scope.shape)
            add_count(program, scope.literals, rows * cols, 0 if self.partial else i, i)
        return 1
