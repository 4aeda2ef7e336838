"""Bipartite matchings, by shortest augmenting paths from the shorter side."""

from libc.math cimport INFINITY
from libc.string cimport memset

from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.program cimport Program, add_count
from sparsemap._ext.projector cimport Scope, Shape
from sparsemap._ext.rows cimport reserve
from sparsemap._ext.vectors cimport Bits, bits_of_maximum, fill, largest, lowest_bit, position_of, vectorised
from sparsemap._ext.workspace cimport ints


# Rows are the shorter side. Each matched row is at a column that maximises score - price.
cdef struct Assignment:
    Py_ssize_t n_rows
    Py_ssize_t n_cols
    const double* scores
    bint partial
    double* prices
    double* open_prices  # the same, but +inf for columns that this search has settled
    double* reach  # the best gain of a path to each unsettled column
    double* settled_gain
    long long* via  # the row before each column on that path
    int* settled
    int* row_of
    int* column_of
    int* waiting


cdef inline bint augment(Assignment* state, int start) noexcept nogil:
    """Dijkstra's search from one unmatched row. In a partial matching the path may end with a row left out."""
    cdef Py_ssize_t j, n = state.n_cols
    cdef double* reach = state.reach
    cdef double* open_prices = state.open_prices
    cdef long long* via = state.via
    cdef const double* line
    cdef double gain, candidate, offset = 0, exit_gain = -INFINITY
    cdef int i, column, row = start, exit_row = start, n_settled = 0
    for j in range(n):
        reach[j], open_prices[j] = -INFINITY, state.prices[j]
    while True:
        line = state.scores + row * n
        for j in range(n):
            candidate = (line[j] - open_prices[j]) + offset
            via[j] = row if candidate > reach[j] else via[j]
            reach[j] = max(reach[j], candidate)
        if state.partial and offset > exit_gain:
            exit_gain, exit_row = offset, row
        gain = largest(reach, n)
        if gain <= exit_gain:
            if exit_gain == -INFINITY:
                return False
            gain, column = exit_gain, state.column_of[exit_row]
            state.column_of[exit_row] = -1
            break
        column = best_column(reach, state.row_of, n, gain)
        if state.row_of[column] < 0:
            break
        state.settled[n_settled], state.settled_gain[n_settled] = column, gain
        n_settled += 1
        reach[column], open_prices[column], row = -INFINITY, INFINITY, state.row_of[column]
        offset = gain - (state.scores[row * n + column] - state.prices[column])
    for i in range(n_settled):
        state.prices[state.settled[i]] += state.settled_gain[i] - gain
    while column >= 0:
        row = state.row_of[column] = via[column]
        column, state.column_of[row] = state.column_of[row], column
    return True


cdef inline int best_column(const double* reach, const int* row_of, int n, double gain) noexcept nogil:
    """Among ties a free column comes first, since it ends the search."""
    cdef int base, column = 0
    cdef Bits bits
    for base in range(0, n, 64):
        bits = bits_of_maximum(reach + base, n - base, gain)
        while bits:
            column = base + lowest_bit(bits)
            if row_of[column] < 0:
                return column
            bits &= bits - 1
    return column


cdef vectorised assign(Assignment* state, bint* feasible) noexcept nogil:
    cdef int row, column, n_waiting = 0
    cdef const double* line
    cdef double best
    fill(state.prices, state.n_cols, 0)
    memset(state.row_of, -1, (state.n_cols + state.n_rows) * sizeof(int))
    for row in range(state.n_rows):
        line = state.scores + row * state.n_cols
        best = largest(line, state.n_cols)
        if state.partial and best <= 0:
            continue
        column = position_of(line, state.n_cols, best)
        if state.row_of[column] < 0 and best > -INFINITY:
            state.row_of[column], state.column_of[row] = row, column
        else:
            state.waiting[n_waiting] = row
            n_waiting += 1
    feasible[0] = True
    for row in state.waiting[:n_waiting]:
        if not augment(state, row):
            feasible[0] = False
            return


cdef class MatchingOracle(Oracle):
    cdef bint partial

    def __init__(self, bint partial):
        self.partial = partial

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width = min(shape.rows, shape.cols)
        shape.scratch = (<size_t>shape.rows * shape.cols + 7 * <size_t>max(shape.rows, shape.cols)) * sizeof(double)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef Assignment state
        cdef Py_ssize_t i, j, few = shape.width, many = max(shape.rows, shape.cols)
        cdef bint feasible, tall = shape.rows > shape.cols
        cdef double* transposed = <double*>scratch + 7 * many
        state.n_rows, state.n_cols, state.scores, state.partial = few, many, scores, self.partial
        state.prices = <double*>scratch
        state.open_prices, state.reach = state.prices + many, state.prices + 2 * many
        state.settled_gain, state.via = state.prices + 3 * many, <long long*>(state.prices + 4 * many)
        state.settled = <int*>(state.via + many)
        state.waiting, state.row_of = state.settled + many, state.settled + 2 * many
        state.column_of = state.row_of + many
        if tall:
            state.scores = transposed
            for j in range(many):
                for i in range(few):
                    transposed[i * many + j] = scores[j * few + i]
        assign(&state, &feasible)
        for i in range(few):
            j = state.column_of[i]
            vertex[i] = -1 if j < 0 else j * few + i if tall else i * many + j
        return feasible

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef int i, j, side, rows = scope.shape.rows, cols = scope.shape.cols
        cdef int* line = ints(&program.space.item, rows)
        reserve(&program.rows, rows * cols)
        # The shorter side goes first, so that it gets the blocks.
        for side in range(2):
            if (side == 0) == (rows <= cols):
                for i in range(rows):
                    add_count(program, scope.literals + i * cols, cols, rows <= cols and not self.partial, 1)
                continue
            for j in range(cols):
                for i in range(rows):
                    line[i] = scope.literals[i * cols + j]
                add_count(program, line, rows, cols <= rows and not self.partial, 1)
        return 1
