"""Plans the factorisation of all of a program's rows.

Items mostly share the pattern of their rows, and so do successive calls. A worker therefore keeps the last plan. It
depends on nothing but that pattern, so no result depends on whether it was kept.
"""


cdef struct Memo:
    int n_rows, n_columns
    int* starts
    int* indices
    bint affordable
    Pattern pattern


cdef bint is_memo_of(const Memo* memo, const SparseMatrix* matrix, int n_columns) noexcept nogil:
    cdef int i, differences = 0
    if memo == NULL or memo.n_rows != matrix.count or memo.n_columns != n_columns:
        return False
    if memcmp(memo.starts, matrix.starts, (matrix.count + 1) * sizeof(int)):
        return False
    for i in range(matrix.size):
        differences |= memo.indices[i] ^ matrix.entries[i].index
    return differences == 0


cdef const Memo* plan_elimination(const SparseMatrix* matrix, int n_columns, Workspace* space) except NULL nogil:
    """The plan lasts until the next one is made."""
    if is_memo_of(<Memo*>space.memo, matrix, n_columns):
        return <Memo*>space.memo
    space.memo = NULL
    reset_arena(&space.kept)
    cdef Arena mark = space.temp
    cdef Memo* memo = <Memo*>take(&space.kept, sizeof(Memo))
    cdef Pattern* pattern = &memo.pattern
    cdef Columns columns
    cdef double limit = tuning.COSTLIEST_FACTOR * (matrix.size + matrix.count + n_columns)
    cdef int i
    memo.n_rows, memo.n_columns, memo.indices = matrix.count, n_columns, ints(&space.kept, matrix.size)
    memo.starts = <int*>memcpy(ints(&space.kept, matrix.count + 1), matrix.starts, (matrix.count + 1) * sizeof(int))
    for i in range(matrix.size):
        memo.indices[i] = matrix.entries[i].index
    pattern.count, pattern.order = matrix.count, ints(&space.kept, matrix.count)
    memo.affordable = find_order(matrix, n_columns, pattern.order, limit, space)
    if memo.affordable:
        list_columns(&columns, matrix, n_columns, pattern.order, matrix.count, &space.temp)
        memo.affordable = analyse(pattern, matrix, &columns, limit, &space.kept, space)
    space.temp, space.memo = mark, memo
    return memo
