# Fusedmax and oscarmax (Niculae and Blondel 2017), which give equal probabilities to groups of entries.
#
# Fusedmax adds to sparsemax a penalty on the differences between neighbours, and oscarmax one on the differences
# between all pairs. Each is sparsemax after a proximal step that pools the scores into groups. That step is the costly
# part, so the scores that cannot reach the support are dropped before it.


cdef struct PooledRow:
    double* scores  # relative to the best
    double* values  # of the selected entries, like the next two
    double* p
    int* groups
    int* indices
    double* scratch
    int n
    double top, spread  # the best score, and how far the worst lies below it


cdef vectorised read_scores(Vector* scores, PooledRow* row) noexcept nogil:
    """Fill in the row's scores, as doubles, with their top and spread."""
    cdef Py_ssize_t i, n_vectors = pad_vector(scores, row.n, get(scores, 0))
    cdef double top = top_of(scores, n_vectors)
    cdef Vector worst = scores[0]
    for i in range(n_vectors):
        worst = smaller(worst, scores[i])
    for i in range(row.n):
        row.scores[i] = get(scores, i) - top
    row.top, row.spread = top, top - lane_min(worst)
    if top - DBL_MAX > -DBL_MAX:  # A gap may have overflowed, which must not hide its score.
        for i in range(row.n):
            if get(scores, i) > -INFINITY:
                row.scores[i] = max(row.scores[i], -DBL_MAX)


cdef inline int select_values(PooledRow row, double floor) noexcept nogil:
    cdef int i, count = list_above(row.scores, 0, row.n, floor, row.indices)
    for i in range(count):
        row.values[i] = row.scores[row.indices[i]]
    return count


cdef inline double sparsemax_bound(PooledRow row) noexcept nogil:
    """A number just below the threshold of sparsemax, which is from -1 up to 0."""
    cdef int count = select_values(row, -1)
    return project_on_simplex(row.values, count, row.p, row.scratch) * (1 + tolerances.POOLING_MARGIN)


cdef vectorised select_for_fusedmax(PooledRow row, double penalty, int* count) noexcept nogil:
    """Fusing moves each score, and so the threshold, by at most twice the penalty.

    A run of scores that must get zero acts on its neighbours as one of them does, so one stands for the run.
    """
    cdef double floor = sparsemax_bound(row) - 4 * penalty
    cdef int i, k, start = 0, selected = 0
    cdef int* kept = row.groups
    cdef int n_kept = list_above(row.scores, 0, row.n, floor, kept)
    kept[n_kept] = row.n
    for k in range(n_kept + 1):
        for i in range(start, kept[k]):
            if row.scores[i] > -INFINITY:
                row.indices[selected], row.values[selected] = i, 2 * floor - 1
                selected += 1
                break
        if k < n_kept:
            row.indices[selected], row.values[selected] = kept[k], row.scores[kept[k]]
            selected += 1
        start = kept[k] + 1
    count[0] = selected


cdef vectorised select_for_oscarmax(PooledRow row, double penalty, int* count) noexcept nogil:
    """A score gains at most the penalty for each better one, which bounds the support by any bound on its size."""
    cdef int i, previous, size = row.n
    cdef double floor, threshold = sparsemax_bound(row)
    while True:
        floor, previous, size = threshold - penalty * size, size, 0
        for i in range(row.n):
            size += row.scores[i] > floor
        if size >= tuning.OSCARMAX_SHRINKAGE * previous:
            break
    count[0] = select_values(row, floor)


cdef int pool_similar(double* scores, int n, double penalty, int* groups, Arena* arena) except -1 nogil:
    """The proximal step of oscarmax. It replaces the scores by the values of their pools, and numbers those from 0."""
    cdef Pool* pools = <Pool*>take(arena, n * sizeof(Pool))
    cdef int* members = ints(arena, n)
    cdef int i, group, size
    cdef double value
    for i in range(n):
        members[i] = i
    for group in range(pool_ranks(scores, members, n, penalty, pools, doubles(arena, 3 * <size_t>n))):
        size = pools[group].size
        value = pools[group].origin + pools[group].excess / size + penalty * (n - pools[group].ranks / size)
        for i in members[:size]:
            scores[i], groups[i] = value, group
        members += size
    return 0


cdef class PooledJob(RowJob):
    cdef View groups
    cdef double penalty
    cdef bint neighbours

    def __init__(self, scores, mask, out, groups, double penalty, bint neighbours):
        RowJob.__init__(self, scores, mask, out, 40)
        self.groups, self.penalty = rows_of(groups, self.n_rows), min(penalty, tolerances.LARGEST_PENALTY)
        self.neighbours = neighbours

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef Arena* arena = &space.item
        cdef Py_ssize_t index, size = self.n + PADDING
        cdef PooledRow row = PooledRow(
            doubles(arena, size), doubles(arena, size), doubles(arena, size), ints(arena, size), ints(arena, size),
            doubles(arena, size), self.n, 0, 0,
        )
        cdef Arena mark = arena[0]
        for index in range(first, end):
            self.copy_visible(self.source, index, row.scratch)
            if self.single:
                read_scores(<Floats*>row.scratch, &row)
            else:
                read_scores(<Doubles*>row.scratch, &row)
            memset(self.groups.at(index, 0), 0, self.n * sizeof(int))
            if isfinite(row.top):
                self.write_row(index, row, self.solve_row(row, arena))
                arena[0] = mark
            else:
                self.fill_output(index, degenerate_result(row.top))
        return 0

    cdef int solve_row(self, PooledRow row, Arena* arena) except -1 nogil:
        """Returns how many entries it selected."""
        cdef double penalty = self.penalty
        cdef int i, count = row.n
        if row.spread < penalty * (4 if self.neighbours else row.n):  # No threshold would drop a score.
            for i in range(row.n):
                row.indices[i], row.values[i] = i, row.scores[i]
        elif self.neighbours:
            select_for_fusedmax(row, penalty, &count)
        else:
            select_for_oscarmax(row, penalty, &count)
        if self.neighbours:
            pool_neighbours(row.values, count, penalty, row.groups, arena)
        else:
            pool_similar(row.values, count, penalty, row.groups, arena)
        project_on_simplex(row.values, count, row.p, row.scratch)
        return count

    cdef void write_row(self, Py_ssize_t index, PooledRow row, int count) noexcept nogil:
        """The groups of the support are numbered again from 0."""
        cdef Numbers out = self.out.numbers(index)
        cdef int* groups = <int*>self.groups.at(index, 0)
        cdef int* numbers = <int*>memset(row.scratch, -1, count * sizeof(int))
        cdef int i, n_groups = 0
        self.out.zero(index)
        for i in range(count):
            if row.p[i] > 0:
                if numbers[row.groups[i]] < 0:
                    numbers[row.groups[i]] = n_groups
                    n_groups += 1
                write(out, row.indices[i], row.p[i])
                groups[row.indices[i]] = numbers[row.groups[i]]
