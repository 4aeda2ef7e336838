"""Sparse Cholesky factorisation. The contract is in sparse_cholesky.pxd.

Each column of L gathers what earlier columns subtract from it. Neighbouring columns with the same rows form a
*supernode*, whose share is added up in dense vectors (Ng and Peyton, 1993). A row of L has its entries along paths of
the elimination tree, in which a column's parent is its first row below the diagonal (Liu, 1990).
"""

from libc.string cimport memset

from sparsemap._ext.base cimport tuning
from sparsemap._ext.base.memory cimport doubles, ints, spend, take
from sparsemap._ext.base.vectors cimport Lanes, dot, load, plus_product, splat, store, vectorised
from sparsemap._ext.linalg.laplacians cimport Edge, order_by_degree

cdef double MAX_ENTRIES = 60_000_000  # of L, so about 1 GB in all

cdef enum:
    OVERRUN = 16  # a vector loop reads and writes up to this many numbers past its end


cdef inline int* filled(Arena* arena, size_t n, int byte) except NULL nogil:
    return <int*>memset(ints(arena, n), byte, n * sizeof(int))


cdef inline void* zeroed(Arena* arena, size_t size) except NULL nogil:
    return memset(take(arena, size), 0, size)


cdef inline bint is_dense(int entries, int n_rows) noexcept nogil:
    return entries > OVERRUN // 2 and entries > tuning.DENSE_COLUMN * n_rows


cdef int list_columns(
    Columns* columns, const SparseMatrix* matrix, int n_columns, const int* order, int count, Arena* arena
) except -1 nogil:
    cdef int* starts = filled(arena, n_columns + 2, 0)
    cdef const Entry* entry
    cdef int i, row
    for row in order[:count]:
        for entry in matrix.entries[matrix.starts[row]:matrix.starts[row + 1]]:
            starts[entry.index + 2] += 1
    for i in range(n_columns):
        starts[i + 2] += starts[i + 1]
    cdef Entry* entries = <Entry*>take(arena, (starts[n_columns + 1] + 1) * sizeof(Entry))
    for i in range(count):
        for entry in matrix.entries[matrix.starts[order[i]]:matrix.starts[order[i] + 1]]:
            entries[starts[entry.index + 1]] = Entry(i, entry.coefficient)
            starts[entry.index + 1] += 1
    columns[0] = Columns(n_columns, starts, entries, NULL)
    for i in range(n_columns):
        if is_dense(starts[i + 1] - starts[i], count):
            if columns.dense == NULL:
                columns.dense = <double**>zeroed(arena, n_columns * sizeof(double*))
            columns.dense[i] = <double*>zeroed(arena, (count + OVERRUN) * sizeof(double))
            for entry in entries[starts[i]:starts[i + 1]]:
                columns.dense[i][entry.index] += entry.coefficient
    return 0


cdef int find_order(
    const SparseMatrix* matrix, int n_columns, int* order, double limit, Workspace* space
) except -1 nogil:
    cdef Arena mark = space.temp
    cdef int row, n = matrix.count, n_edges = 0
    cdef int* marks = filled(&space.temp, n, -1)
    cdef const Entry* entry
    cdef const Entry* other
    cdef Columns columns
    cdef double pairs = 0
    for row in range(n):
        order[row] = row
    if matrix.size > 2 * tuning.DENSE_COLUMN * n * n_columns:  # then L is about full in any order
        space.temp = mark
        return 1
    list_columns(&columns, matrix, n_columns, order, n, &space.temp)
    for row in range(n_columns):
        pairs += (columns.starts[row + 1] - columns.starts[row]) ** 2.0 / 2
    cdef double most_edges = min(pairs, n * (n - 1.0) / 2)
    if 2 * pairs > limit or most_edges > MAX_ENTRIES:
        space.temp = mark
        return 0
    cdef Edge* edges = <Edge*>take(&space.temp, (<size_t>most_edges + 1) * sizeof(Edge))
    for row in range(n):
        for entry in matrix.entries[matrix.starts[row]:matrix.starts[row + 1]]:
            other = columns.entries + columns.starts[entry.index]
            while other.index < row:
                edges[n_edges] = Edge(other.index, row, 1)
                n_edges, marks[other.index], other = n_edges + (marks[other.index] != row), row, other + 1
        spend(space, 4 * pairs / n)
    order_by_degree(edges, n_edges, n, marks, space)
    for row in range(n):
        order[marks[row]] = row
    space.temp = mark
    return 1


cdef inline int first_rank(const Columns* columns, const Entry* entry) noexcept nogil:
    """The rows that share a column lie on one path of the tree, which starts here."""
    return columns.entries[columns.starts[entry.index]].index


cdef int count_entries(
    Pattern* pattern, const SparseMatrix* matrix, const Columns* columns, double limit, int* parents, int* lengths,
    Workspace* space,
) except -1 nogil:
    """Find the tree, how many entries each column has below the diagonal, and the cost."""
    cdef int* marks = ints(&space.temp, pattern.count)
    cdef const Entry* entry
    cdef long long products, entries = 0
    cdef int i, j, row, length
    pattern.cost = 0
    for i in range(pattern.count):
        row, marks[i], parents[i], lengths[i], products = pattern.order[i], i, -1, 0, 0
        for entry in matrix.entries[matrix.starts[row]:matrix.starts[row + 1]]:
            j = first_rank(columns, entry)
            length = columns.starts[entry.index + 1] - columns.starts[entry.index]
            products += pattern.count - i + 16 if is_dense(length, pattern.count) else 4 * length
            while marks[j] != i:
                parents[j] = i if parents[j] < 0 else parents[j]
                marks[j], lengths[j], products, entries = i, lengths[j] + 1, products + lengths[j] + 24, entries + 1
                j = parents[j]
        pattern.cost += 250 + 2.0 * products
        if pattern.cost > limit or entries > MAX_ENTRIES:
            return 0
    spend(space, 10.0 * entries)
    return 1


cdef void list_ranks(
    Pattern* pattern, const SparseMatrix* matrix, const Columns* columns, const int* parents, int* ends, int* marks
) noexcept nogil:
    cdef const Entry* entry
    cdef int i, j, row
    for i in range(pattern.count):
        row, marks[i], pattern.ranks[pattern.starts[i]], ends[i] = pattern.order[i], i, i, pattern.starts[i] + 1
        for entry in matrix.entries[matrix.starts[row]:matrix.starts[row + 1]]:
            j = first_rank(columns, entry)
            while marks[j] != i:
                pattern.ranks[ends[j]], marks[j], ends[j] = i, i, ends[j] + 1
                j = parents[j]


cdef int list_updates(Pattern* pattern, const int* parents, const int* lengths, Arena* arena) except -1 nogil:
    """A supernode updates each of its rows. Its own columns are updated by the ones before them."""
    cdef int n = pattern.count
    cdef int* starts = filled(arena, n + 2, 0)
    cdef int j, at, first, rank, turn
    cdef bint continued
    for turn in range(2):  # the first counts them
        first = 0
        for j in range(n):
            continued = parents[j] == j + 1 and lengths[j] == lengths[j + 1] + 1
            for at in range(pattern.starts[j] + 1, pattern.starts[j] + 2 if continued else pattern.starts[j + 1]):
                rank = pattern.ranks[at]
                if turn:
                    pattern.updates[starts[rank + 1]] = Update(first, j, pattern.starts[j + 1] - at)
                starts[rank + 2 - turn] += 1
            first = first if continued else j + 1
        if turn == 0:
            for j in range(n):
                starts[j + 2] += starts[j + 1]
            pattern.updates = <Update*>take(arena, starts[n + 1] * sizeof(Update))
    pattern.update_starts = starts
    return 0


cdef int analyse(
    Pattern* pattern, const SparseMatrix* matrix, const Columns* columns, double limit, Arena* arena, Workspace* space
) except -1 nogil:
    cdef Arena mark = space.temp
    cdef int j, n = pattern.count
    cdef int* parents = ints(&space.temp, 4 * <size_t>n)
    cdef int* lengths = parents + n
    cdef bint affordable = count_entries(pattern, matrix, columns, limit, parents, lengths, space)
    if affordable:
        pattern.starts = filled(arena, n + 1, 0)
        for j in range(n):
            pattern.starts[j + 1] = pattern.starts[j] + lengths[j] + 1
        pattern.ranks = ints(arena, pattern.starts[n])
        list_ranks(pattern, matrix, columns, parents, lengths + n, lengths + 2 * n)
        list_updates(pattern, parents, lengths, arena)
    if arena != &space.temp or not affordable:
        space.temp = mark
    return affordable


cdef int open_factorisation(Factorisation* factor, Arena* arena) except -1 nogil:
    cdef size_t size = factor.pattern.starts[factor.pattern.count] + OVERRUN
    factor.values = <double*>zeroed(arena, size * sizeof(double))
    return 0


# What a factorisation works with, besides its result.
cdef struct Scratch:
    double* scattered  # the present column, by rank; otherwise zeros
    double* pivots  # D, but 0 for a dropped row
    double* shares  # of the vectors to combine
    const double** tails  # where those start
    double* total
    double error  # see `safe_pivot`


cdef inline void combine(Scratch* scratch, Py_ssize_t width, Py_ssize_t length) noexcept nogil:
    """The sum of that many tails times their shares, into scratch.total."""
    cdef Py_ssize_t k, lane, i = 0
    cdef const double* tail
    cdef Lanes[4] sums
    cdef Lanes share
    while i + 8 < length:
        sums[0] = sums[1] = sums[2] = sums[3] = splat(0)
        for k in range(width):
            tail, share = scratch.tails[k] + i, splat(scratch.shares[k])
            for lane in range(4):
                sums[lane] = plus_product(sums[lane], share, load(tail + 4 * lane))
        for lane in range(4):
            store(scratch.total + i + 4 * lane, sums[lane])
        i += 16
    if i < length:
        sums[0] = sums[1] = splat(0)
        for k in range(width):
            tail, share = scratch.tails[k] + i, splat(scratch.shares[k])
            sums[0], sums[1] = plus_product(sums[0], share, load(tail)), plus_product(sums[1], share, load(tail + 4))
        store(scratch.total + i, sums[0])
        store(scratch.total + i + 4, sums[1])


cdef inline void add_up(const Factorisation* factor, const Update* update, Scratch* scratch) noexcept nogil:
    """What a supernode subtracts."""
    cdef Py_ssize_t k, width = update.last - update.first + 1
    for k in range(width):
        scratch.tails[k] = factor.values + factor.pattern.starts[update.first + k + 1] - update.count
        scratch.shares[k] = scratch.tails[k][0] * scratch.pivots[update.first + k]
    combine(scratch, width, update.count)


cdef inline double assemble_column(
    const SparseMatrix* matrix, const Columns* columns, const double* softness, int row, int rank, int count,
    Scratch* scratch,
) noexcept nogil:
    """Add the row's products with itself and with later rows, and return the first of those."""
    cdef const Entry* entry
    cdef const Entry* other
    cdef const Entry* first
    cdef double* x = scratch.scattered
    cdef Py_ssize_t i, width = 0
    cdef double scale
    for entry in matrix.entries[matrix.starts[row]:matrix.starts[row + 1]]:
        scale, first = entry.coefficient * softness[entry.index], columns.entries + columns.starts[entry.index]
        if columns.dense != NULL and columns.dense[entry.index] != NULL:
            scratch.tails[width], scratch.shares[width], width = columns.dense[entry.index] + rank, scale, width + 1
            continue
        other = columns.entries + columns.starts[entry.index + 1]
        while other > first and (other - 1).index >= rank:
            other -= 1
            x[other.index] += scale * other.coefficient
    if width:
        combine(scratch, width, count - rank)
        for i in range(count - rank):
            x[rank + i] += scratch.total[i]
    return x[rank]


cdef inline void update_column(const Factorisation* factor, int j, Scratch* scratch) noexcept nogil:
    """From the scattered column of A S A', which is cleared, to the column of L times its pivot."""
    cdef const Pattern* pattern = &factor.pattern
    cdef Py_ssize_t i, at, length = pattern.starts[j + 1] - pattern.starts[j]
    cdef double* x = scratch.scattered
    cdef double* column = factor.values + pattern.starts[j]
    cdef const Update* update = pattern.updates + pattern.update_starts[j]
    cdef const Update* end = pattern.updates + pattern.update_starts[j + 1]
    cdef const int* ranks
    cdef const double* terms
    cdef double share
    # The last update is often from the column's own supernode. It has the same rows, so it needs no scattering.
    cdef bint aligned = update < end and (end - 1).count == length
    while update < end - aligned:
        at = pattern.starts[update.last + 1] - update.count
        ranks, terms, share = pattern.ranks + at, factor.values + at, factor.values[at] * scratch.pivots[update.last]
        if update.first < update.last:
            add_up(factor, update, scratch)
            terms, share = scratch.total, 1
        for i in range(update.count):
            x[ranks[i]] -= share * terms[i]
        update += 1
    ranks = pattern.ranks + pattern.starts[j]
    if aligned:
        add_up(factor, update, scratch)
        for i in range(length):
            column[i], x[ranks[i]] = x[ranks[i]] - scratch.total[i], 0
    else:
        for i in range(length):
            column[i], x[ranks[i]] = x[ranks[i]], 0


cdef vectorised factorise_columns(
    Factorisation* factor, const SparseMatrix* matrix, const Columns* columns, const double* softness, double* damping,
    double singular_damping, Scratch* scratch, int start, int end,
) noexcept nogil:
    cdef const Pattern* pattern = &factor.pattern
    cdef double norm, pivot, inverse
    cdef double* column
    cdef Py_ssize_t i
    cdef int j, row
    for j in range(start, end):
        row, column = pattern.order[j], factor.values + pattern.starts[j]
        norm = assemble_column(matrix, columns, softness, row, j, pattern.count, scratch) or 1
        update_column(factor, j, scratch)
        pivot = safe_pivot(column[0] + damping[row], norm, singular_damping, damping + row, &scratch.error)
        column[0] = inverse = 1 / pivot
        scratch.pivots[j] = pivot if pivot < INFINITY else 0
        for i in range(1, pattern.starts[j + 1] - pattern.starts[j]):
            column[i] *= inverse


cdef int factorise(
    Factorisation* factor, const SparseMatrix* matrix, const Columns* columns, const double* softness, double* damping,
    double singular_damping, Workspace* space,
) except -1 nogil:
    cdef Arena mark = space.temp
    cdef Py_ssize_t n = factor.pattern.count
    cdef size_t widest = n if columns.dense == NULL else n + matrix.size
    cdef double* numbers = doubles(&space.temp, 3 * n + OVERRUN)
    cdef const double** tails = <const double**>take(&space.temp, widest * sizeof(double*))
    cdef Scratch scratch = Scratch(numbers, numbers + n, doubles(&space.temp, widest), tails, numbers + 2 * n, 0)
    cdef Py_ssize_t start
    memset(numbers, 0, n * sizeof(double))
    for start in range(0, n, 64):
        factorise_columns(
            factor, matrix, columns, softness, damping, singular_damping, &scratch, start, min(start + 64, n)
        )
        spend(space, 64 * factor.pattern.cost / max(n, 64))
    space.temp = mark
    return 0


cdef inline bint is_contiguous(const int* ranks, Py_ssize_t length) noexcept nogil:
    return length > 8 and ranks[length - 1] - ranks[1] == length - 2


cdef vectorised substitute_twice(const Factorisation* factor, double* x) noexcept nogil:
    cdef const int* starts = factor.pattern.starts
    cdef const int* ranks
    cdef const double* column
    cdef double* rest
    cdef double known, other
    cdef Py_ssize_t i, j, length
    for j in range(factor.pattern.count):
        ranks, column, length = factor.pattern.ranks + starts[j], factor.values + starts[j], starts[j + 1] - starts[j]
        known = x[j]
        x[j] = known * column[0]
        if is_contiguous(ranks, length):
            rest = x + ranks[1]
            for i in range(length - 1):
                rest[i] -= known * column[i + 1]
        else:
            for i in range(1, length):
                x[ranks[i]] -= known * column[i]
    for j in range(factor.pattern.count - 1, -1, -1):
        ranks, column, length = factor.pattern.ranks + starts[j], factor.values + starts[j], starts[j + 1] - starts[j]
        if is_contiguous(ranks, length):
            x[j] -= dot(column + 1, x + ranks[1], length - 1)
            continue
        # From the bottom up, so that the entry just stored is needed last.
        known, other, i = x[j], 0, length - 1
        while i > 1:
            other, known, i = other - column[i] * x[ranks[i]], known - column[i - 1] * x[ranks[i - 1]], i - 2
        x[j] = known + other - (column[1] * x[ranks[1]] if i else 0)


cdef void substitute(const Factorisation* factor, double* x) noexcept nogil:
    substitute_twice(factor, x)
