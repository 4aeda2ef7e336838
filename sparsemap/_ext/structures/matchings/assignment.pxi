"""The best bipartite matching, by shortest augmenting paths from the shorter side (Jonker and Volgenant, 1987)."""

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


cdef inline void relax(Assignment* state, int row, double offset) noexcept nogil:
    cdef const double* line = state.scores + row * state.n_cols
    cdef const double* open_prices = state.open_prices
    cdef double* reach = state.reach
    cdef long long* via = state.via
    cdef double candidate
    cdef Py_ssize_t j
    for j in range(state.n_cols):
        candidate = (line[j] - open_prices[j]) + offset
        via[j] = row if candidate > reach[j] else via[j]
        reach[j] = max(reach[j], candidate)


cdef inline bint augment(Assignment* state, int start, const int* offers, bint may_drop, double least) noexcept nogil:
    """Dijkstra's search for a path that gains more than `least`, or ends with a row dropped.

    It starts from one unmatched row, and also from the one that `offers` may hold for each column.
    """
    cdef Py_ssize_t j, n = state.n_cols
    cdef double* reach = state.reach
    cdef double* open_prices = state.open_prices
    cdef long long* via = state.via
    cdef double gain, offset = 0, exit_gain = least
    cdef int i, column, row = start, exit_row = -1, n_settled = 0
    for j in range(n):
        reach[j], open_prices[j] = -INFINITY, state.prices[j]
    if offers != NULL:
        for j in range(n):
            reach[j], via[j] = state.scores[offers[j] * n + j] - open_prices[j], offers[j]
    while True:
        relax(state, row, offset)
        if may_drop and offset > exit_gain:
            exit_gain, exit_row = offset, row
        gain = largest(reach, n)
        if gain <= exit_gain:
            if exit_row < 0:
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


cdef inline void clear(Assignment* state) noexcept nogil:
    fill(state.prices, state.n_cols, 0)
    memset(state.row_of, -1, (state.n_cols + state.n_rows) * sizeof(int))


cdef vectorised match_greedily(Assignment* state, int* n_waiting) noexcept nogil:
    cdef int row, column, count = 0
    cdef const double* line
    cdef double best
    clear(state)
    for row in range(state.n_rows):
        line = state.scores + row * state.n_cols
        best = largest(line, state.n_cols)
        if state.partial and best <= 0:
            continue
        column = position_of(line, state.n_cols, best)
        if state.row_of[column] < 0 and best > -INFINITY:
            state.row_of[column], state.column_of[row] = row, column
        else:
            state.waiting[count] = row
            count += 1
    n_waiting[0] = count


cdef vectorised match_one(Assignment* state, int row, bint* found) noexcept nogil:
    found[0] = augment(state, row, NULL, state.partial, -INFINITY)


cdef vectorised match_any(Assignment* state, bint* found) noexcept nogil:
    """`waiting` holds each column's best unmatched row, which is found anew once that row is matched."""
    cdef Py_ssize_t row, j, n = state.n_cols
    cdef int* offers = state.waiting
    for j in range(n):
        if offers[j] < 0 or state.column_of[offers[j]] >= 0:
            offers[j] = -1
            for row in range(state.n_rows):
                if state.column_of[row] < 0:
                    if offers[j] < 0 or state.scores[row * n + j] > state.scores[offers[j] * n + j]:
                        offers[j] = row
    found[0] = offers[0] >= 0 and augment(state, offers[0], offers, False, 0 if state.partial else -INFINITY)


# Lays the state out in `scratch`, which holds 7 * cols doubles.
cdef Assignment open_assignment(const double* scores, int rows, int cols, bint partial, void* scratch) noexcept nogil:
    cdef Py_ssize_t n = cols
    cdef double* numbers = <double*>scratch
    cdef int* lists = <int*>(numbers + 5 * n)
    return Assignment(
        rows, n, scores, partial, numbers, numbers + n, numbers + 2 * n, numbers + 3 * n,
        <long long*>(numbers + 4 * n), lists, lists + 2 * n, lists + 3 * n, lists + n,
    )


# Each of these fills column_of and row_of, with -1 for no partner, or returns 0.
cdef int match_rows(Assignment* state, Workspace* space) except -1 nogil:
    cdef int i, n_waiting
    cdef bint found
    match_greedily(state, &n_waiting)
    for i in range(n_waiting):
        match_one(state, state.waiting[i], &found)
        if not found:
            return 0
        spend(space, 0.25 * state.n_rows * state.n_cols)
    return 1


# That many pairs, or if the matching is partial, at most that many.
cdef int match_count(Assignment* state, int count, Workspace* space) except -1 nogil:
    """Each best path from any unmatched row gives the best matching with one more pair."""
    cdef bint found = True
    clear(state)
    memset(state.waiting, -1, state.n_cols * sizeof(int))
    while count and found:
        count -= 1
        match_any(state, &found)
        spend(space, state.n_rows * state.n_cols)
    return found or state.partial
