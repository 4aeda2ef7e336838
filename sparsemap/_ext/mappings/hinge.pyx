"""The multilabel hinge loss of each row, with its gradient.

Once the gold scores are lowered by their share of the margin, the loss is the sum of the distances from each gold
label up to every label above it. A label's gradient counts the gold ones below it, less, if it is gold, all above it.
The share is added to the difference of two scores, never to a score: a large share, or score, would swallow the other.
"""

from libc.math cimport INFINITY, isfinite
from libc.stdlib cimport qsort

from sparsemap._ext.base.arrays cimport View, rows_of, write
from sparsemap._ext.mappings.packed_rows cimport (
    RUN,
    copy_numbers,
    get,
    list_all,
    n_runs,
    pad_vector,
    put,
    put_all,
    run_end,
    top_of,
    width,
)
from sparsemap._ext.base.vectors cimport Doubles, Floats, Vector, splat_as, if_above, lane_sum
from sparsemap._ext.mappings.rowwise cimport RowJob, Strided, strided
from sparsemap._ext.base.vectors cimport fill, vectorised
from sparsemap._ext.base.memory cimport Workspace, doubles, ints

cdef enum:
    FEW_GOLD = 32  # for each lane; beyond this, sorting them beats a pass over the row for each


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
    cdef const Vector* leads = <Vector*>labels.leads
    cdef Vector level, excess, passed, distances, count, zero = splat_as(values, 0), one = splat_as(values, 1)
    cdef Py_ssize_t run, i, k, n_vectors = (labels.n + width(values) - 1) // width(values)
    cdef double loss = 0
    fill(labels.above, labels.n_gold, 0)
    for run in range(n_runs(n_vectors)):
        for i in range(run * RUN, run_end(run, n_vectors)):
            below[i] = zero
        for k in range(labels.n_gold):
            level, distances, count = splat_as(values, get(values, labels.gold[k])), zero, zero
            for i in range(run * RUN, run_end(run, n_vectors)):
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


cdef inline Py_ssize_t count_below(const double* ranked, Py_ssize_t n, double value, double lead) noexcept nogil:
    """Of those below value + lead. A binary search without branches, over n > 0 numbers."""
    cdef Py_ssize_t start = 0
    while n > 1:
        start += (ranked[start + n // 2 - 1] - value < lead) * (n // 2)
        n -= n // 2
    return start + (ranked[start] - value < lead)


cdef inline double compare_by_rank(const Vector* values, const Labels* labels, Vector* below) noexcept nogil:
    cdef const Vector* leads = <Vector*>labels.leads
    cdef Py_ssize_t i, k, n_gold = labels.n_gold
    cdef double* ranked = labels.scratch
    cdef double* distances = ranked + n_gold  # to each ranked label, from those before it
    cdef double* tallies = distances + n_gold  # of the labels that have so many gold ones below them, or more
    cdef double loss = 0
    for k in range(n_gold):
        ranked[k] = get(values, labels.gold[k])
    qsort(ranked, n_gold, sizeof(double), ascending)
    distances[0] = 0
    for k in range(1, n_gold):
        distances[k] = distances[k - 1] + k * (ranked[k] - ranked[k - 1])
    fill(tallies, n_gold + 1, 0)
    for i in range(labels.n):
        k = count_below(ranked, n_gold, get(values, i), get(leads, i))
        put(below, i, k)
        tallies[k] += 1
        if k:
            loss += distances[k - 1] + k * ((get(values, i) - ranked[k - 1]) + get(leads, i))
    for k in range(n_gold - 1, 0, -1):
        tallies[k] += tallies[k + 1]
    for k in range(n_gold):
        labels.above[k] = tallies[count_below(ranked, n_gold, get(values, labels.gold[k]), 0) + 1]
    return loss


cdef vectorised solve_row(Labels* labels, double margin, Vector* out, double* top) noexcept nogil:
    """Writes only the top, if that is not finite."""
    cdef Vector* values = <Vector*>labels.values
    cdef Vector* leads = <Vector*>labels.leads
    cdef Vector* below = <Vector*>labels.below
    cdef Py_ssize_t k, n_gold = 0, n_wanted = list_all(below, labels.n, 0, labels.gold)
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
    if n_gold <= FEW_GOLD * width(values):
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
            self.stage(self.source, row, labels.values)
            self.stage(self.target, row, labels.below)
            if self.single:
                solve_row(&labels, self.margins.first_or(row, self.margin), <Floats*>self.out.at(row, 0), &top)
            else:
                solve_row(&labels, self.margins.first_or(row, self.margin), <Doubles*>self.out.at(row, 0), &top)
            if not isfinite(top):
                labels.loss = labels.margin_slope = 0 if top == -INFINITY else top
                self.fill_output(row, labels.loss)
            write(self.losses.numbers(row), 0, labels.loss)
            write(self.margin_slopes.numbers(row), 0, labels.margin_slope)
        return 0
