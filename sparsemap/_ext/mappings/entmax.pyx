"""Entmax of each row, for any alpha."""

from libc.math cimport NAN

from sparsemap._ext.mappings.columns cimport MOST_LANES, search_columns
from sparsemap._ext.mappings.emission cimport finish_row
from sparsemap._ext.mappings.packed_rows cimport BLOCK, PADDING, holds_nan, width
from sparsemap._ext.base.vectors cimport Doubles, Floats, Vector
from sparsemap._ext.mappings.pyramid cimport MOST_LAYERS, Search, search_pyramid
from sparsemap._ext.mappings.rowwise cimport strided
from sparsemap._ext.mappings.thresholds cimport Curve, has_closed_form
from sparsemap._ext.base.vectors cimport Bits, vectorised
from sparsemap._ext.base.memory cimport doubles, ints, take

cdef enum:
    LONGEST_COLUMNS = 512  # rows up to this length are solved side by side


cdef vectorised solve_row(const Vector* scores, Py_ssize_t n, const Scratch* scratch, Output* output) noexcept nogil:
    cdef Curve curve
    cdef Py_ssize_t count = search_pyramid(scores, n, output.order, &scratch.search, &curve)
    finish_row(scores, n, count, curve, scratch, output)


cdef vectorised solve_columns(
    const void** rows, Py_ssize_t n_rows, Py_ssize_t n, Vector* columns, const Scratch* scratch, Output* outputs
) noexcept nogil:
    cdef Curve[MOST_LANES] curves
    cdef Bits suspects = search_columns(rows, n, outputs.order, columns, curves)
    cdef Py_ssize_t i
    for i in range(n_rows):
        if suspects >> i & 1 and holds_nan(<const Vector*>rows[i], n):
            curves[i].top = NAN
        finish_row(<const Vector*>rows[i], n, -1, curves[i], scratch, outputs + i)


cdef class EntmaxJob(RowJob):
    def __init__(self, scores, mask, out, double alpha, alphas):
        RowJob.__init__(self, scores, mask, out, 4 if alphas is None and has_closed_form(alpha - 1) else 20)
        self.alpha, self.alphas = alpha, strided(alphas, self.shape)

    cdef void finish(self, Py_ssize_t row, const void* scores, Output* output, const Scratch* scratch) noexcept nogil:
        pass

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef Scratch scratch
        scratch.search = Search(
            take(&space.item, (self.n // 7 + MOST_LAYERS * PADDING) * sizeof(double)),
            self.new_row(space), self.new_row(space), ints(&space.item, self.n + PADDING),
        )
        scratch.wide = doubles(&space.item, 3 * (self.n + PADDING))
        if self.single:
            return map_each(self, space, first, end, <Floats*>self.new_row(space), &scratch)
        return map_each(self, space, first, end, <Doubles*>self.new_row(space), &scratch)


cdef inline Output output_for(EntmaxJob job, Py_ssize_t row) noexcept nogil:
    return Output(job.out.at(row, 0), job.alphas.first_or(row, job.alpha) - 1, job.wants_conjugate, 0, 0)


cdef int map_each(
    EntmaxJob job, Workspace* space, Py_ssize_t first, Py_ssize_t end, Vector* spare, const Scratch* scratch
) except -1 nogil:
    cdef Py_ssize_t row
    cdef Output output
    cdef const Vector* scores
    if has_closed_form(job.alpha - 1) and not job.alphas.data and width(spare) <= job.n <= LONGEST_COLUMNS:
        spare = <Vector*>take(&space.item, 2 * (job.n + BLOCK) * sizeof(Vector))
        return map_columns(job, space, first, end, spare, scratch)
    for row in range(first, end):
        scores, output = <const Vector*>job.visible(row, spare), output_for(job, row)
        if scores:
            solve_row(scores, job.n, scratch, &output)
            job.finish(row, scores, &output, scratch)
    return 0


cdef int map_columns(
    EntmaxJob job, Workspace* space, Py_ssize_t first, Py_ssize_t end, Vector* columns, const Scratch* scratch
) except -1 nogil:
    cdef void* spare[MOST_LANES]
    cdef const void* scores[MOST_LANES]
    cdef Py_ssize_t[MOST_LANES] rows
    cdef Output[MOST_LANES] outputs
    cdef Py_ssize_t i, row, count = 0, lanes = width(columns)
    for i in range(lanes):
        spare[i] = job.new_row(space)
    for row in range(first, end):
        rows[count], scores[count], outputs[count] = row, job.visible(row, spare[count]), output_for(job, row)
        count += scores[count] != NULL
        if count == lanes or (count and row == end - 1):
            for i in range(count, lanes):
                scores[i] = scores[0]
            solve_columns(scores, count, job.n, columns, scratch, outputs)
            for i in range(count):
                job.finish(rows[i], scores[i], outputs + i, scratch)
            count = 0
    return 0
