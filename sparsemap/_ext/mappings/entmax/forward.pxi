# Entmax of each row: choose a search for the threshold, and write the probabilities.


# The first three fields ask for one row's result, and the last two are part of the answer.
cdef struct Output:
    void* p
    double order
    bint wants_conjugate
    double top  # or NaN
    double conjugate  # the maximum of the objective, for the scores less the top


cdef inline Vector probability(
    const Vector* scores, const Vector* stored, double order, const Threshold* threshold
) noexcept nogil:
    if not has_closed_form(order):
        return stored[0] * splat_as(scores, threshold.scale)
    cdef Vector excess = larger(over_level(scores[0], threshold), splat_as(scores, 0))
    return excess if order == 1 else excess * excess * splat_as(scores, 0.25)


cdef inline void write_probabilities(
    const Vector* scores, const Vector* stored, Py_ssize_t n, double order, Threshold threshold, Vector* out
) noexcept nogil:
    """There is at least a vector of them. `stored` is what the search left, and may be `out`."""
    cdef Py_ssize_t i, tail = n - width(scores)
    cdef Vector last = probability(starting_at(scores, tail), starting_at(stored, tail), order, &threshold)
    for i in range(n // width(scores)):
        out[i] = probability(scores + i, stored + i, order, &threshold)
    starting_at(out, tail)[0] = last


cdef inline void write_output(
    const Vector* scores, Py_ssize_t n, Py_ssize_t count, Threshold threshold, const Scratch* scratch, Output* output
) noexcept nogil:
    """`count` is how many scores the search selected, or WHOLE_ROW."""
    cdef Vector* stored = <Vector*>scratch.probabilities
    cdef Vector* p = <Vector*>output.p
    cdef Py_ssize_t size = n
    cdef double certain, order = output.order
    output.top = threshold.top
    if not isfinite(threshold.top):
        put_all(p, n, degenerate_result(threshold.top))
        return
    if count != WHOLE_ROW:
        scores, p, size = <Vector*>scratch.selected, stored, max(count, width(scores))
    if order == 1:  # A constant order gives each closed form a loop of its own.
        write_probabilities(scores, stored, size, 1, threshold, p)
    elif order == 0.5:
        write_probabilities(scores, stored, size, 0.5, threshold, p)
    elif order < 1:  # For a larger alpha, the stored probabilities are final.
        write_probabilities(scores, stored, size, order, threshold, p)
    if count != WHOLE_ROW:
        scatter(p, scratch.indices, count, <Vector*>output.p, n)
    if output.wants_conjugate:
        certain = threshold.level + (0 if near_softmax(order) else 1 / order)  # A score here would get probability 1.
        output.conjugate = (order * expected_gap(scores, p, size, threshold.top) + certain) / (1 + order)


cdef vectorised solve_row(const Vector* scores, Py_ssize_t n, const Scratch* scratch, Output* output) noexcept nogil:
    cdef Threshold threshold
    cdef Vector* selected = <Vector*>scratch.selected
    cdef Py_ssize_t count = search_layers(scores, n, output.order, scratch, &threshold)
    if output.order > 1 and isfinite(threshold.top):
        count = select_above(scores, n, support_bound(scores, &threshold), scratch.indices)
        gather(scores, scratch.indices, count, -INFINITY, selected)
        solve_large_alpha(
            selected, count, output.order, &threshold, <Vector*>scratch.probabilities, <int*>scratch.spare
        )
    write_output(scores, n, count, threshold, scratch, output)


cdef vectorised solve_short_rows(
    const void** rows, Py_ssize_t n_rows, Py_ssize_t n, Vector* columns, const Scratch* scratch, Output* outputs
) noexcept nogil:
    cdef Threshold[MOST_LANES] thresholds
    cdef Bits suspects = search_transposed(rows, n, outputs.order, columns, thresholds)
    cdef Py_ssize_t i
    for i in range(n_rows):
        if suspects >> i & 1 and holds_nan(<const Vector*>rows[i], n):
            thresholds[i].top = NAN
        write_output(<const Vector*>rows[i], n, WHOLE_ROW, thresholds[i], scratch, outputs + i)


cdef class EntmaxJob(RowJob):
    """A subclass can change the scores by overriding `scores_of`, and build on the result by overriding `finish`."""

    cdef Strided alphas  # One for each row. If there are none, `alpha` counts.
    cdef double alpha
    cdef bint closed_form, wants_conjugate

    def __init__(self, scores, mask, out, double alpha, alphas):
        self.closed_form = alphas is None and has_closed_form(alpha - 1)
        RowJob.__init__(self, scores, mask, out, 4 if self.closed_form else 20)
        self.alpha, self.alphas = alpha, strided(alphas, self.shape)

    cdef const void* scores_of(self, Py_ssize_t row, void* spare) noexcept nogil:
        """The visible scores, copied to `spare` only if they have to be. NULL skips the row."""
        if self.mask.data == NULL:
            return self.source.contiguous(row, spare)
        self.copy_visible(self.source, row, spare)
        return spare

    cdef void finish(self, Py_ssize_t row, const void* scores, Output* output, const Scratch* scratch) noexcept nogil:
        """It may overwrite the scratch memory."""

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef Scratch scratch = Scratch(
            doubles(&space.item, self.n // (GROUP - 1) + MOST_LAYERS * PADDING), self.new_row(space),
            self.new_row(space), ints(&space.item, self.n + PADDING), doubles(&space.item, 3 * (self.n + PADDING)),
        )
        if self.single:
            return map_entmax(self, space, first, end, <Floats*>self.new_row(space), &scratch)
        return map_entmax(self, space, first, end, <Doubles*>self.new_row(space), &scratch)


cdef inline Output output_for(EntmaxJob job, Py_ssize_t row) noexcept nogil:
    return Output(job.out.at(row, 0), job.alphas.first_or(row, job.alpha) - 1, job.wants_conjugate, 0, 0)


cdef int map_entmax(
    EntmaxJob job, Workspace* space, Py_ssize_t first, Py_ssize_t end, Vector* spare, const Scratch* scratch
) except -1 nogil:
    cdef Py_ssize_t row
    cdef Output output
    cdef const Vector* scores
    if job.closed_form and width(spare) <= job.n <= tuning.LONGEST_TRANSPOSED_ROW:
        spare = <Vector*>take(&space.item, 2 * (job.n + BLOCK) * sizeof(Vector))
        return map_short_rows(job, space, first, end, spare, scratch)
    for row in range(first, end):
        scores, output = <const Vector*>job.scores_of(row, spare), output_for(job, row)
        if scores:
            solve_row(scores, job.n, scratch, &output)
            job.finish(row, scores, &output, scratch)
    return 0


cdef int map_short_rows(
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
        rows[count], scores[count], outputs[count] = row, job.scores_of(row, spare[count]), output_for(job, row)
        if scores[count]:
            count += 1
        if count == lanes or (count and row == end - 1):
            for i in range(count, lanes):
                scores[i] = scores[0]
            solve_short_rows(scores, count, job.n, columns, scratch, outputs)
            for i in range(count):
                job.finish(rows[i], scores[i], outputs + i, scratch)
            count = 0
    return 0
