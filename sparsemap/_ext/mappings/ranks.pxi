# Soft ranks and soft sorting (Blondel, Teboul, Berthet and Djolonga, 2020), and soft top-k.
#
# Ranking pools the scores that are closer than the temperature, and sorting those that are further apart than its
# inverse. Both leave a record for the derivatives. Its visible positions list the members of each pool in turn, as
# twice the member's index, plus 1 if it is the pool's first. Hidden positions hold -1.


cdef struct RankedRow:
    double* scores  # with -inf where they are hidden
    double* out  # which starts as zeros
    double* scratch  # room for 3 n numbers
    int* members  # room for n indices, like the next
    int* visible
    Pool* pools


cdef vectorised widen_scores(Vector* scores, int n, double* wide, double* top) noexcept nogil:
    cdef Py_ssize_t i
    top[0] = top_of(scores, pad_vector(scores, n, -INFINITY))
    for i in range(n):
        wide[i] = get(scores, i)


cdef vectorised narrow_results(const double* wide, int n, Vector* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        put(out, i, wide[i])


cdef class RankedJob(RowJob):
    """Works in double precision, and on differences between close scores, so fills and shifts cost no accuracy."""

    cdef View states
    cdef double temperature

    def __init__(self, scores, mask, out, states, double temperature):
        RowJob.__init__(self, scores, mask, out, 30)
        self.states, self.temperature = rows_of(states, self.n_rows), temperature

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef Arena* arena = &space.item
        cdef Py_ssize_t index, n = self.n
        cdef double top
        cdef RankedRow row = RankedRow(
            doubles(arena, n), doubles(arena, n), doubles(arena, 3 * n + PADDING), ints(arena, n), ints(arena, n),
            <Pool*>take(arena, n * sizeof(Pool)),
        )
        for index in range(first, end):
            self.copy_visible(self.source, index, row.scratch)
            if self.single:
                widen_scores(<Floats*>row.scratch, n, row.scores, &top)
            else:
                widen_scores(<Doubles*>row.scratch, n, row.scores, &top)
            memset(self.states.at(index, 0), -1, n * self.states.buffer.itemsize)
            if not isfinite(top):
                self.fill_output(index, degenerate_result(top))
                continue
            memset(row.out, 0, n * sizeof(double))
            self.solve_row(row, self.states.at(index, 0))
            if self.single:
                narrow_results(row.out, n, <Floats*>self.out.at(index, 0))
            else:
                narrow_results(row.out, n, <Doubles*>self.out.at(index, 0))
        return 0

    cdef void solve_row(self, RankedRow row, void* states) noexcept nogil:
        """The row has a finite top, and its states are -1."""


cdef inline int list_visible(RankedRow row, int n) noexcept nogil:
    cdef int i, count = 0
    for i in range(n):
        if row.scores[i] > -INFINITY:
            row.members[count] = row.visible[count] = i
            count += 1
    return count


cdef inline void record_pools(RankedRow row, int count, int n_pools, int* record) noexcept nogil:
    cdef int i, start = 0
    for i in range(count):
        record[row.visible[i]] = 2 * row.members[i]
    for i in range(n_pools):
        record[row.visible[start]] += 1
        start += row.pools[i].size


cdef class SoftRankJob(RankedJob):
    cdef void solve_row(self, RankedRow row, void* states) noexcept nogil:
        cdef int count = list_visible(row, self.n)
        cdef int n_pools = pool_ranks(row.scores, row.members, count, self.temperature, row.pools, row.scratch)
        write_soft_ranks(row.scores, row.members, row.pools, n_pools, self.temperature, row.out)
        record_pools(row, count, n_pools, <int*>states)


cdef class SoftSortJob(RankedJob):
    """The sorted scores fill the visible positions."""

    cdef void solve_row(self, RankedRow row, void* states) noexcept nogil:
        cdef int i, start = 0, count = list_visible(row, self.n)
        cdef double mean, unit = 1, step = 1 / self.temperature
        cdef Pool pool
        sort_by_score(row.scores, row.members, count, False, row.scratch)
        cdef double spread = row.scores[row.members[count - 1]] - row.scores[row.members[0]]
        if spread <= step:  # Nothing pools, as always at temperature 0.
            for i in range(count):
                row.out[row.visible[i]] = row.scores[row.members[i]]
                (<int*>states)[row.visible[i]] = 2 * row.members[i] + 1
            return
        if spread > tolerances.LARGEST_PENALTY:
            unit = tolerances.HUGE_SCORES_UNIT
            for i in range(self.n):
                row.scores[i] /= unit
        cdef int n_pools = pool_in_order(row.scores, row.members, NULL, count, -step / unit, row.pools)
        for pool in row.pools[:n_pools]:
            if pool.size == 1:
                row.out[row.visible[start]] = pool.origin * unit
            else:
                mean = (pool.origin + pool.excess / pool.size) * unit
                for i in range(pool.size):
                    row.out[row.visible[start + i]] = mean + (i - (pool.size - 1) / 2.0) * step
            start += pool.size
        record_pools(row, count, n_pools, <int*>states)


cdef vectorised split_near(RankedRow row, int n, double pivot, double reach, int* n_full, int* n_near) noexcept nogil:
    """Give 1 to the scores at least `reach` above the pivot, and list those that are nearer to it or equal."""
    cdef int i, full = 0
    cdef double gap
    for i in range(n):
        gap = row.scores[i] - pivot
        row.out[i] = 1 if (gap >= reach) & (gap > 0) else 0
        row.scratch[i] = 1 if (fabs(gap) < reach) | (gap == 0) else 0
        full += (gap >= reach) & (gap > 0)
    n_full[0], n_near[0] = full, list_above(row.scratch, 0, n, 0, row.members)


cdef class SoftTopKJob(RankedJob):
    """An entry's state is FREE if it lies strictly between 0 and 1, as in the constrained mappings."""

    cdef int k

    def __init__(self, scores, mask, out, states, double temperature, Py_ssize_t k):
        RankedJob.__init__(self, scores, mask, out, states, temperature)
        self.k = min(k, self.n)

    cdef void solve_row(self, RankedRow row, void* states) noexcept nogil:
        # Only scores within the temperature of the best one outside the top k can get a fraction.
        cdef double threshold = -INFINITY, pivot = ranked(row.scores, self.n, self.k, row.scratch)
        cdef double* p = row.scratch + self.n
        cdef int i, n_full, n_near
        split_near(row, self.n, pivot, self.temperature, &n_full, &n_near)
        if n_full == self.k or n_near == 0:
            return
        for i in range(n_near):
            row.scratch[i] = (row.scores[row.members[i]] - pivot) / self.temperature if self.temperature else 0
        project_count(row.scratch, n_near, self.k - n_full, self.k - n_full, 0, &threshold, p, p + self.n)
        for i in range(n_near):
            row.out[row.members[i]] = p[i]
            (<signed char*>states)[row.members[i]] = FREE if (p[i] > 0) & (p[i] < 1) else HIDDEN


cdef inline void rank_gradient(
    const real* grad, const int* record, int n, double slope, real* out
) noexcept nogil:
    """Each member of a pool gets its gradient less the pool's mean. The pools are read from their ends."""
    cdef int i, j, end = n, size = 0
    cdef double total = 0
    for i in range(n - 1, -1, -1):
        if record[i] < 0:
            continue
        total, size = total + grad[record[i] >> 1], size + 1
        if record[i] & 1:
            if size > 1:
                total /= size
                for j in record[i:end]:
                    if j >= 0:
                        out[j >> 1] = <real>((grad[j >> 1] - total) * slope)
            total, size, end = 0, 0, i


cdef inline void sort_gradient(const real* grad, const int* record, int n, real* out) noexcept nogil:
    """Each member of a pool gets the mean gradient of the positions that the pool fills."""
    cdef int i, j, end = n, size = 0
    cdef double total = 0
    for i in range(n - 1, -1, -1):
        if record[i] < 0:
            continue
        total, size = total + grad[i], size + 1
        if record[i] & 1:
            if size == 1:
                out[record[i] >> 1] = <real>total
            else:
                total /= size
                for j in record[i:end]:
                    if j >= 0:
                        out[j >> 1] = <real>total
            total, size, end = 0, 0, i


cdef class RankedGradientJob(RowJob):
    """`slope` is that of a soft rank in its own score, or None for soft sorting."""

    cdef Strided grad
    cdef View record
    cdef bint sorts
    cdef double slope

    def __init__(self, results, out, grad, record, slope):
        RowJob.__init__(self, results, None, out, 8)
        self.grad, self.record = strided(grad, self.shape), rows_of(record, self.n_rows)
        self.sorts, self.slope = slope is None, slope or 0

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef void* spare = self.new_row(space)
        cdef const void* grad
        cdef const int* record
        cdef char* out
        cdef Py_ssize_t row
        for row in range(first, end):
            grad, record, out = self.grad.contiguous(row, spare), <int*>self.record.at(row, 0), self.out.at(row, 0)
            self.fill_output(row, NAN if isnan(self.source.first_or(row, 0)) else 0)
            if self.sorts and self.single:
                sort_gradient(<float*>grad, record, self.n, <float*>out)
            elif self.sorts:
                sort_gradient(<double*>grad, record, self.n, <double*>out)
            elif self.single:
                rank_gradient(<float*>grad, record, self.n, self.slope, <float*>out)
            else:
                rank_gradient(<double*>grad, record, self.n, self.slope, <double*>out)
        return 0
