# The multilabel hinge loss of each row, with its gradient (Laha et al. 2018).
#
# Once the gold scores are lowered by their share of the margin, the loss is the sum of the distances from each gold
# label up to every label above it. A label's gradient counts the gold ones below it, less, if it is gold, all above it.
# The share is added to the difference of two scores, never to a score: a large share or score would swallow the other.


cdef struct Labels:
    void* values  # a padded row
    void* leads  # another: how far a gold label must be above each label, which is 0 for gold ones
    void* below  # another: the target, and then the count of gold labels below each label
    Py_ssize_t n, n_gold
    int* gold  # their indices
    double* above  # the count of labels above each of them
    double* scratch  # 3 * (n + 1)
    double loss, margin_slope


cdef inline double compare_with_each(const Vector* values, const Labels* labels, Vector* below) noexcept nogil:
    """Make a pass for each gold label, over one chunk of the row at a time so that it stays in the cache."""
    cdef const Vector* leads = <Vector*>labels.leads
    cdef Vector level, excess, passed, distances, count, zero = splat_as(values, 0), one = splat_as(values, 1)
    cdef Py_ssize_t i, k, start, end = 0, n_vectors = (labels.n + width(values) - 1) // width(values)
    cdef double loss = 0
    fill(labels.above, labels.n_gold, 0)
    while end < n_vectors:
        start, end = end, min(end + CHUNK, n_vectors)
        for i in range(start, end):
            below[i] = zero
        for k in range(labels.n_gold):
            level, distances, count = splat_as(values, get(values, labels.gold[k])), zero, zero
            for i in range(start, end):
                excess = (values[i] - level) + leads[i]
                passed = if_above(excess, zero, one)
                distances += if_above(excess, zero, excess)
                count += passed
                below[i] += passed
            loss += lane_sum(distances)
            labels.above[k] += lane_sum(count)
    return loss


cdef int ascending(const void* a, const void* b) noexcept nogil:
    return ((<double*>a)[0] > (<double*>b)[0]) - ((<double*>a)[0] < (<double*>b)[0])


cdef inline Py_ssize_t count_below(const double* ordered, Py_ssize_t n, double value, double lead) noexcept nogil:
    """Count which of n > 0 sorted numbers are below value + lead. A branch in this search would be mispredicted."""
    cdef Py_ssize_t start = 0
    while n > 1:
        start += (ordered[start + n // 2 - 1] - value < lead) * (n // 2)
        n -= n // 2
    return start + (ordered[start] - value < lead)


cdef inline double compare_by_rank(const Vector* values, const Labels* labels, Vector* below) noexcept nogil:
    """Sort the gold labels, and find the place of each label among them."""
    cdef const Vector* leads = <Vector*>labels.leads
    cdef Py_ssize_t i, k, n_gold = labels.n_gold
    cdef double* ordered = labels.scratch
    cdef double* distances = ordered + n_gold  # to each of those, from those before it
    cdef double* tallies = distances + n_gold  # of the labels that have so many gold ones below them, or more
    cdef double loss = 0
    for k in range(n_gold):
        ordered[k] = get(values, labels.gold[k])
    qsort(ordered, n_gold, sizeof(double), ascending)
    distances[0] = 0
    for k in range(1, n_gold):
        distances[k] = distances[k - 1] + k * (ordered[k] - ordered[k - 1])
    fill(tallies, n_gold + 1, 0)
    for i in range(labels.n):
        k = count_below(ordered, n_gold, get(values, i), get(leads, i))
        put(below, i, k)
        tallies[k] += 1
        if k:
            loss += distances[k - 1] + k * ((get(values, i) - ordered[k - 1]) + get(leads, i))
    for k in range(n_gold - 1, 0, -1):
        tallies[k] += tallies[k + 1]
    for k in range(n_gold):
        labels.above[k] = tallies[count_below(ordered, n_gold, get(values, labels.gold[k]), 0) + 1]
    return loss


cdef vectorised solve_hinge(Labels* labels, double margin, Vector* out, double* top) noexcept nogil:
    """If the top is not finite, this writes nothing else."""
    cdef Vector* values = <Vector*>labels.values
    cdef Vector* leads = <Vector*>labels.leads
    cdef Vector* below = <Vector*>labels.below
    cdef Py_ssize_t k, n_gold = 0, n_wanted = select_above(below, labels.n, 0, labels.gold)
    top[0] = top_of(values, pad_vector(values, labels.n, -INFINITY))
    if not isfinite(top[0]):
        return
    for k in range(n_wanted):
        labels.gold[n_gold] = labels.gold[k]
        n_gold += get(values, labels.gold[k]) > -INFINITY
    put_all(leads, labels.n, margin / max(n_gold, 1))
    pad_vector(leads, labels.n, 0)
    for k in range(n_gold):
        put(leads, labels.gold[k], 0)
    labels.n_gold, labels.margin_slope = n_gold, 0
    if n_gold <= tuning.HINGE_FEW_GOLD * width(values):
        labels.loss = compare_with_each(values, labels, below)
    else:
        labels.loss = compare_by_rank(values, labels, below)
    copy_numbers(below, labels.n, out)
    for k in range(n_gold):
        put(out, labels.gold[k], get(below, labels.gold[k]) - labels.above[k])
        labels.margin_slope += labels.above[k] - get(below, labels.gold[k])
    labels.margin_slope /= max(n_gold, 1)
    if n_gold < n_wanted:
        labels.loss = INFINITY


cdef class HingeJob(RowJob):
    """The target is in the scores' precision. The last two results start as zeros."""

    cdef Strided margins, target
    cdef View losses, margin_slopes
    cdef double margin

    def __init__(self, scores, mask, out, losses, margin_slopes, double margin, margins, target):
        RowJob.__init__(self, scores, mask, out, 20)
        self.losses, self.margin_slopes = rows_of(losses, self.n_rows), rows_of(margin_slopes, self.n_rows)
        self.margin, self.margins, self.target = margin, strided(margins, self.shape), strided(target, self.shape)

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef Labels labels = Labels(
            self.new_row(space), self.new_row(space), self.new_row(space), self.n, 0, ints(&space.item, self.n),
            doubles(&space.item, self.n), doubles(&space.item, 3 * (self.n + 1)), 0, 0,
        )
        cdef Py_ssize_t row
        cdef double top
        for row in range(first, end):
            self.copy_visible(self.source, row, labels.values)
            self.copy_visible(self.target, row, labels.below)
            if self.single:
                solve_hinge(&labels, self.margins.first_or(row, self.margin), <Floats*>self.out.at(row, 0), &top)
            else:
                solve_hinge(&labels, self.margins.first_or(row, self.margin), <Doubles*>self.out.at(row, 0), &top)
            if not isfinite(top):
                labels.loss = labels.margin_slope = degenerate_result(top)
                self.fill_output(row, labels.loss)
            write(self.losses.numbers(row), 0, labels.loss)
            write(self.margin_slopes.numbers(row), 0, labels.margin_slope)
        return 0
