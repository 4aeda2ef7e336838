"""Entmax of each row, for any alpha, and its loss."""

cimport cython
from libc.math cimport INFINITY, NAN, isfinite

from sparsemap._ext.arrays cimport View, rows_of, write
from sparsemap._ext.columns cimport MOST_LANES, search_columns
from sparsemap._ext.counting cimport project_count, ranked
from sparsemap._ext.packed_rows cimport (
    BLOCK,
    PADDING,
    RUN,
    gather,
    get,
    holds_nan,
    list_all,
    n_runs,
    only_last,
    put,
    put_all,
    run_end,
    scatter,
    starting_at,
    width,
)
from sparsemap._ext.packs cimport Doubles, Floats, Pack, all_of, if_above, larger, sum_of
from sparsemap._ext.pyramid cimport MOST_LAYERS, Search, search_pyramid
from sparsemap._ext.rowwise cimport RowJob, Strided, strided
from sparsemap._ext.steep cimport steep_entmax
from sparsemap._ext.thresholds cimport Curve, floor_of, has_closed_form, near_softmax, over_level
from sparsemap._ext.vectors cimport Bits, vectorised
from sparsemap._ext.workspace cimport Workspace, doubles, ints, take

cdef enum:
    LONGEST_COLUMNS = 512  # rows up to this length are solved side by side
    HIDDEN = -1  # stands for the probability of a class that gets no gradient from the loss


cdef struct Scratch:
    Search search
    double* wide  # three padded rows of doubles, for top-k and alpha > 2


# One row's result.
cdef struct Output:
    void* p
    Py_ssize_t gold  # negative if no loss is wanted
    double smoothing, loss
    Py_ssize_t n_visible


cdef inline Pack probability(const Pack* scores, const Pack* stored, const Curve* curve) noexcept nogil:
    cdef Pack over
    if not has_closed_form(curve.order):
        return stored[0] * all_of(scores, curve.scale)
    over = larger(over_level(scores[0], curve), all_of(scores, 0))
    return over if curve.order == 1 else over * over * all_of(scores, 0.25)


cdef inline void emit(const Pack* scores, const Pack* stored, Py_ssize_t n, Curve curve, Pack* out) noexcept nogil:
    """Write n probabilities, at least a pack of them."""
    cdef Py_ssize_t i, tail = n - width(scores)
    cdef Pack last = probability(starting_at(scores, tail), starting_at(stored, tail), &curve)
    for i in range(n // width(scores)):
        out[i] = probability(scores + i, stored + i, &curve)
    starting_at(out, tail)[0] = last


cdef inline Pack weighted_gaps(const Pack* scores, const Pack* p, double top) noexcept nogil:
    return if_above(p[0], all_of(p, 0), p[0] * (scores[0] - all_of(p, top)))


cdef inline double expected_gap(const Pack* scores, const Pack* p, Py_ssize_t n, double top) noexcept nogil:
    """The mean of score - top under p, for at least a pack of numbers."""
    cdef Py_ssize_t run, i, size = n // width(p), tail = n - width(p)
    cdef Pack partial = only_last(p, n % width(p), weighted_gaps(starting_at(scores, tail), starting_at(p, tail), top))
    cdef double total = 0
    for run in range(n_runs(size)):
        for i in range(run * RUN, run_end(run, size)):
            partial += weighted_gaps(scores + i, p + i, top)
        total += sum_of(partial)
        partial = all_of(p, 0)
    return total


cdef inline void add_smoothing(const Pack* scores, Py_ssize_t n, double top, Output* output) noexcept nogil:
    """Add the part of smoothing that is linear in the scores, and count and mark the hidden classes."""
    cdef Pack gaps, counts, hidden = all_of(scores, -INFINITY), best = all_of(scores, top), one = all_of(scores, 1)
    cdef Pack* p = <Pack*>output.p
    cdef Py_ssize_t run, i, size = n // width(scores)
    cdef double gap = 0, count = 0
    for run in range(n_runs(size)):
        gaps = counts = all_of(scores, 0)
        for i in range(run * RUN, run_end(run, size)):
            gaps += if_above(scores[i], hidden, best - scores[i])
            counts += if_above(scores[i], hidden, one)
        gap, count = gap + sum_of(gaps), count + sum_of(counts)
    for i in range(size * width(scores), n):
        if get(scores, i) > -INFINITY:
            gap, count = gap + (top - get(scores, i)), count + 1
    for i in range(n if count < n else 0):
        put(p, i, get(p, i) + HIDDEN * (get(scores, i) == -INFINITY))
    if output.loss < INFINITY:
        output.loss += output.smoothing * (gap / count - (top - get(scores, output.gold)))
        output.n_visible = <Py_ssize_t>count


cdef inline void finish_row(
    const Pack* scores, Py_ssize_t n, Py_ssize_t count, double order, Curve curve, const Scratch* scratch,
    Output* output,
) noexcept nogil:
    """Write the result of a search that listed `count` scores, or -1."""
    cdef Pack* stored = <Pack*>scratch.search.probabilities
    cdef Pack* out = <Pack*>output.p
    cdef Pack* listed = <Pack*>scratch.search.listed
    cdef Py_ssize_t size
    cdef double conjugate, expected
    if not isfinite(curve.top):
        output.loss = 0 if curve.top == -INFINITY else NAN
        put_all(out, n, HIDDEN if output.gold >= 0 and output.loss == 0 else output.loss)
        return
    if order > 1:
        count = list_all(scores, n, floor_of(scores, &curve), scratch.search.indices)
        gather(scores, scratch.search.indices, count, -INFINITY, listed)
        curve.level = steep_entmax(listed, count, curve.top, order, stored, <int*>scratch.wide)
    cdef const Pack* kept = scores if count < 0 else listed
    cdef Pack* p = out if count < 0 else stored
    size = n if count < 0 else max(count, width(scores))
    if order <= 1:
        emit(kept, stored, size, curve, p)
    if count >= 0:
        scatter(p, scratch.search.indices, count, out, n)
    if output.gold >= 0:
        expected = expected_gap(kept, p, size, curve.top)
        conjugate = (order * expected + (curve.level + (0 if near_softmax(order) else 1 / order))) / (1 + order)
        output.loss = max(conjugate + (curve.top - get(scores, output.gold)), 0.0)
        if output.smoothing or output.loss == INFINITY:
            add_smoothing(scores, n, curve.top, output)


cdef vectorised solve_row(
    const Pack* scores, Py_ssize_t n, double order, const Scratch* scratch, Output* output
) noexcept nogil:
    cdef Curve curve
    cdef Py_ssize_t count = search_pyramid(scores, n, order, &scratch.search, &curve)
    finish_row(scores, n, count, order, curve, scratch, output)


cdef vectorised solve_columns(
    const void** rows, Py_ssize_t n_rows, Py_ssize_t n, double order, Pack* columns, const Scratch* scratch,
    Output* outputs,
) noexcept nogil:
    cdef Curve[MOST_LANES] curves
    cdef Bits suspects = search_columns(rows, n, order, columns, curves)
    cdef Py_ssize_t i
    for i in range(n_rows):
        if suspects >> i & 1 and holds_nan(<const Pack*>rows[i], n):
            curves[i].top = NAN
        finish_row(<const Pack*>rows[i], n, -1, min(order, 1.0), curves[i], scratch, outputs + i)


cdef vectorised keep_best(
    const Pack* scores, Pack* p, Py_ssize_t n, Py_ssize_t k, const Scratch* scratch
) noexcept nogil:
    """If the support of sparsemax is larger than k, solve again on the k best scores. Ties go to the first."""
    cdef int* indices = scratch.search.indices
    cdef Py_ssize_t i, kept = 0, ties = k, count = list_all(p, n, 0, indices)
    cdef double* values = scratch.wide
    cdef double least, threshold = -INFINITY
    if count <= k:
        return
    for i in range(count):
        values[i] = get(scores, indices[i])
    least = ranked(values, count, k - 1, values + n)
    for i in range(count):
        ties -= values[i] > least
    for i in range(count):
        if values[i] > least or (values[i] == least and ties > 0):
            ties -= values[i] == least
            values[kept], indices[kept] = values[i], indices[i]
            kept += 1
    project_count(values, k, 1, 1, 0, &threshold, values + n, values + 2 * n)
    put_all(p, n, 0)
    for i in range(k):
        put(p, indices[i], values[n + i])


@cython.final
cdef class EntmaxJob(RowJob):
    cdef Strided alphas, gold
    cdef View losses, counts
    cdef double alpha, smoothing
    cdef Py_ssize_t k

    def __init__(self, scores, mask, out, double alpha, alphas=None, Py_ssize_t k=0):
        RowJob.__init__(self, scores, mask, out, 4 if alphas is None and has_closed_form(alpha - 1) else 20)
        self.alpha, self.alphas, self.k = alpha, strided(alphas, self.shape), k
        self.gold = strided(None, self.shape)

    def add_loss(self, gold, double smoothing, losses, counts):
        """Rows whose gold is negative are ignored. The results must start as zeros."""
        self.gold, self.smoothing = strided(gold, self.shape), smoothing
        self.losses, self.counts = rows_of(losses, self.n_rows), rows_of(counts, self.n_rows)

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef bint needs_wide = self.k > 0 or self.alpha > 2 or self.alphas.data != NULL
        cdef Scratch scratch
        scratch.search = Search(
            take(&space.item, (self.n // 7 + MOST_LAYERS * PADDING) * sizeof(double)),
            self.new_row(space), self.new_row(space), ints(&space.item, self.n + PADDING),
        )
        scratch.wide = doubles(&space.item, 3 * (self.n + PADDING) if needs_wide else 0)
        if self.single:
            return map_each(self, space, first, end, <Floats*>self.new_row(space), &scratch)
        return map_each(self, space, first, end, <Doubles*>self.new_row(space), &scratch)

    cdef inline Output output_for(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t gold = (<long long*>self.gold.start(row))[0] if self.gold.data else -1
        return Output(self.out.at(row, 0), gold, self.smoothing, 0, 0)

    cdef inline void record_loss(self, Py_ssize_t row, const Output* output) noexcept nogil:
        if self.gold.data and output.gold < 0:
            self.fill_output(row, HIDDEN)
        elif self.gold.data:
            write(self.losses.numbers(row), 0, output.loss)
            write(self.counts.numbers(row), 0, output.n_visible)


cdef int map_each(
    EntmaxJob job, Workspace* space, Py_ssize_t first, Py_ssize_t end, Pack* spare, const Scratch* scratch
) except -1 nogil:
    cdef Py_ssize_t row
    cdef Output output
    cdef const Pack* scores = spare
    cdef double order = job.alpha - 1
    if has_closed_form(order) and not (job.k or job.alphas.data) and width(scores) <= job.n <= LONGEST_COLUMNS:
        spare = <Pack*>take(&space.item, 2 * (job.n + BLOCK) * sizeof(Pack))
        return map_columns(job, space, first, end, spare, scratch)
    for row in range(first, end):
        output = job.output_for(row)
        if job.alphas.data:
            order = job.alphas.first(row) - 1
        if output.gold >= 0 or not job.gold.data:
            scores = <const Pack*>job.visible(row, spare)
            solve_row(scores, job.n, order, scratch, &output)
        if job.k:
            keep_best(scores, <Pack*>output.p, job.n, job.k, scratch)
        job.record_loss(row, &output)
    return 0


cdef int map_columns(
    EntmaxJob job, Workspace* space, Py_ssize_t first, Py_ssize_t end, Pack* columns, const Scratch* scratch
) except -1 nogil:
    cdef void* spare[MOST_LANES]
    cdef const void* rows[MOST_LANES]
    cdef Output[MOST_LANES] outputs
    cdef Py_ssize_t i, n_rows, lanes = width(columns)
    for i in range(lanes):
        spare[i] = job.new_row(space)
    while first < end:
        n_rows = min(lanes, end - first)
        for i in range(n_rows):
            rows[i], outputs[i] = job.visible(first + i, spare[i]), job.output_for(first + i)
        for i in range(n_rows, lanes):
            rows[i] = rows[0]
        solve_columns(rows, n_rows, job.n, job.alpha - 1, columns, scratch, outputs)
        for i in range(n_rows):
            job.record_loss(first + i, outputs + i)
        first += n_rows
    return 0
