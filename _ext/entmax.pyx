"""Entmax of each row, for any alpha, and its loss."""

cimport cython
from libc.math cimport INFINITY, NAN

from sparsemap._ext.arrays cimport View, rows_of, write
from sparsemap._ext.columns cimport MOST_LANES, search_columns
from sparsemap._ext.counting cimport project_count, ranked
from sparsemap._ext.emission cimport HIDDEN, Output, Scratch, finish_row
from sparsemap._ext.packed_rows cimport BLOCK, PADDING, get, holds_nan, list_all, put, put_all, width
from sparsemap._ext.packs cimport Doubles, Floats, Pack
from sparsemap._ext.pyramid cimport MOST_LAYERS, Search, search_pyramid
from sparsemap._ext.rowwise cimport RowJob, Strided, strided
from sparsemap._ext.thresholds cimport Curve, has_closed_form
from sparsemap._ext.vectors cimport Bits, vectorised
from sparsemap._ext.workspace cimport Workspace, doubles, ints, take

cdef enum:
    LONGEST_COLUMNS = 512  # rows up to this length are solved side by side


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
