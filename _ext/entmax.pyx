"""Entmax of each row, for any alpha, and its loss.

A row is reduced to a pyramid of maxima, each layer an eighth of the one below. The threshold of one layer bounds
that of the next, so by the time that the search reaches the row itself, few scores are left to look at.
"""

from libc.math cimport INFINITY, NAN, isfinite, isnan

from sparsemap._ext.arrays cimport View, rows_of, write
from sparsemap._ext.counting cimport ranked
from sparsemap._ext.packed_rows cimport (
    BLOCK,
    PADDING,
    RUN,
    block_maxima,
    gather,
    get,
    list_over,
    n_runs,
    pad,
    put,
    put_all,
    run_end,
    scatter,
    starting_at,
    width,
)
from sparsemap._ext.packs cimport Doubles, Floats, Pack, all_of, if_above, larger, max_of, sum_of
from sparsemap._ext.rowwise cimport RowJob, Strided, strided
from sparsemap._ext.steep cimport steep_entmax
from sparsemap._ext.thresholds cimport Curve, climb, curve_of, excess, floor_of, has_closed_form, near_softmax
from sparsemap._ext.vectors cimport vectorised
from sparsemap._ext.workspace cimport Workspace, doubles, ints, take

cdef enum:
    SHORT = 32  # packs; a layer this short ends the pyramid
    MOST_LAYERS = 16


cdef struct Scratch:
    void* pyramid
    void* listed  # the scores that can still be in the support
    void* probabilities
    int* indices
    double* wide  # two rows of doubles


cdef inline double reduce_layer(const Pack* layer, Py_ssize_t n, Pack* maxima) noexcept nogil:
    """Store the maxima of each two blocks. Returns the layer's sum, which is the cheapest way to notice NaN."""
    cdef Pack total = all_of(layer, 0)
    cdef const Pack* a
    cdef const Pack* b
    cdef Py_ssize_t i
    for i in range((n + BLOCK) // (2 * BLOCK)):
        a, b = layer + 2 * BLOCK * i, layer + min(2 * BLOCK * i + BLOCK, n - BLOCK)
        total += ((a[0] + a[1]) + (a[2] + a[3])) + ((b[0] + b[1]) + (b[2] + b[3]))
        maxima[i] = larger(block_maxima(a), block_maxima(b))
    return sum_of(total)


cdef inline Py_ssize_t search(
    Pack* scores, Py_ssize_t n, double order, const Scratch* scratch, Curve* curve
) noexcept nogil:
    """Find the threshold, unless the top is not finite. Returns how many scores it listed, or -1 if it kept all."""
    cdef void* layers[MOST_LAYERS]
    cdef Py_ssize_t[MOST_LAYERS] sizes
    cdef Py_ssize_t i, size, count = -1, depth = 0
    cdef Pack* layer = scores
    cdef Pack* maxima = <Pack*>scratch.pyramid
    cdef Pack best = all_of(scores, -INFINITY)
    cdef bint suspect = False
    cdef double share
    size = pad(scores, n, -INFINITY)
    while True:
        layers[depth], sizes[depth] = layer, size
        suspect |= isnan(reduce_layer(layer, size, maxima))
        if size <= SHORT or order == 0:
            break
        layer, size = maxima, pad(maxima, (size + BLOCK) // (2 * BLOCK) * width(scores), -INFINITY)
        maxima += size
        depth += 1
    for i in range((size + BLOCK) // (2 * BLOCK)):
        best = larger(best, maxima[i])
    # Beyond alpha 2, sparsemax with a smaller total bounds the support.
    curve[0] = curve_of(min(order, 1.0), max(1 / max(order, 1.0), 1e-30), max_of(best))
    for i in range(n if suspect else 0):
        if isnan(get(scores, i)):
            curve.top = NAN
    share = 1 if n < width(scores) else 1 / 16.0 if has_closed_form(curve.order) else 0.6
    while depth >= 0 and isfinite(curve.top):
        layer, size, count = <Pack*>layers[depth], sizes[depth], -1
        if share == 1 or (order > 0 and (size > SHORT or not has_closed_form(curve.order))):
            count = list_over(layer, size * width(scores), floor_of(scores, curve), share, scratch.indices)
        if count >= 0:
            size = gather(layer, scratch.indices, count, -INFINITY, <Pack*>scratch.listed)
            layer = <Pack*>scratch.listed
        climb(layer, size, curve, depth > 0, <Pack*>scratch.probabilities)
        depth -= 1
    return count


cdef inline Pack probability(const Pack* scores, const Pack* stored, const Curve* curve) noexcept nogil:
    cdef Pack over
    if not has_closed_form(curve.order):
        return stored[0] * all_of(scores, curve.scale)
    over = excess(scores[0], curve)
    return over if curve.order == 1 else over * over * all_of(scores, 0.25)


cdef inline void emit(const Pack* scores, const Pack* stored, Py_ssize_t n, Curve curve, Pack* out) noexcept nogil:
    """Write n probabilities, at least a pack of them."""
    cdef Py_ssize_t i, tail = n - width(scores)
    cdef Pack last = probability(starting_at(scores, tail), starting_at(stored, tail), &curve)
    for i in range(n // width(scores)):
        out[i] = probability(scores + i, stored + i, &curve)
    starting_at(out, tail)[0] = last


cdef inline double expected_score(const Pack* scores, const Pack* stored, Py_ssize_t n, Curve curve) noexcept nogil:
    """Relative to the top."""
    cdef Pack p, partial, zero = all_of(scores, 0), top = all_of(scores, curve.top)
    cdef Py_ssize_t run, i, size = (n + width(scores) - 1) // width(scores)
    cdef double total = 0
    for run in range(n_runs(size)):
        partial = zero
        for i in range(run * RUN, run_end(run, size)):
            p = probability(scores + i, stored + i, &curve)
            partial += if_above(p, zero, p * (scores[i] - top))
        total += sum_of(partial)
    return total


cdef inline double emit_steep(
    const Pack* scores, Py_ssize_t n, double order, const Scratch* scratch, Curve* curve, Pack* out
) noexcept nogil:
    """Solve on the scores that the bound leaves. Returns the expected score, relative to the top."""
    cdef Py_ssize_t i, count = list_over(scores, n, floor_of(scores, curve), 1, scratch.indices)
    cdef double* p = scratch.wide + n
    cdef double expected = 0
    for i in range(count):
        scratch.wide[i] = get(scores, scratch.indices[i])
    curve.level = steep_entmax(scratch.wide, count, curve.top, order, p)
    put_all(out, n, 0)
    for i in range(count):
        put(out, scratch.indices[i], p[i])
        expected += p[i] * (scratch.wide[i] - curve.top)
    return expected


cdef vectorised solve_row(
    Pack* scores, Py_ssize_t n, double order, const Scratch* scratch, Pack* out, Py_ssize_t gold, double* loss
) noexcept nogil:
    """The loss is set only if `gold` is a class."""
    cdef Curve curve
    cdef Py_ssize_t count = search(scores, n, order, scratch, &curve)
    cdef Pack* kept = scores if count < 0 else <Pack*>scratch.listed
    cdef Pack* stored = <Pack*>scratch.probabilities
    cdef double conjugate, expected = 0
    if not isfinite(curve.top):
        loss[0] = 0 if curve.top == -INFINITY else NAN
        put_all(out, n, loss[0])
        return
    if order > 1:
        expected = emit_steep(scores, n, order, scratch, &curve, out)
    else:
        if gold >= 0:
            expected = expected_score(kept, stored, n if count < 0 else count, curve)
        emit(kept, stored, n if count < 0 else max(count, width(scores)), curve, out if count < 0 else stored)
        if count >= 0:
            scatter(stored, scratch.indices, count, out, n)
    if gold >= 0:
        conjugate = (order * expected + (curve.level + (0 if near_softmax(order) else 1 / order))) / (1 + order)
        loss[0] = max(conjugate + (curve.top - get(scores, gold)), 0.0)


cdef bint keep_best(Pack* scores, const Pack* p, Py_ssize_t n, Py_ssize_t k, const Scratch* scratch) noexcept nogil:
    """If the support is larger than k, hide all but the k best scores. Ties go to the first."""
    cdef Py_ssize_t i, count = list_over(p, n, 0, 1, scratch.indices)
    cdef double least
    if count <= k:
        return False
    for i in range(count):
        scratch.wide[i] = get(scores, scratch.indices[i])
    least = ranked(scratch.wide, count, k - 1, scratch.wide + n)
    for i in range(count):
        k -= scratch.wide[i] > least
    put_all(scores, n, -INFINITY)
    for i in range(count):
        if scratch.wide[i] > least or (scratch.wide[i] == least and k > 0):
            put(scores, scratch.indices[i], scratch.wide[i])
            k -= scratch.wide[i] == least
    return True


cdef class EntmaxJob(RowJob):
    cdef Strided alphas, gold
    cdef View losses
    cdef double alpha
    cdef Py_ssize_t k

    def __init__(self, scores, mask, out, double alpha, alphas=None, gold=None, losses=None, Py_ssize_t k=0):
        RowJob.__init__(self, scores, mask, out, 4 if alphas is None and has_closed_form(alpha - 1) else 20)
        self.alpha, self.alphas, self.k = alpha, strided(alphas, self.shape), k
        self.gold, self.losses = strided(gold, self.shape), rows_of(losses, self.n_rows)

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef Py_ssize_t row
        cdef void* scores = self.new_row(space)
        cdef Scratch scratch
        scratch.pyramid = take(&space.item, (self.n // 7 + MOST_LAYERS * PADDING) * sizeof(double))
        scratch.listed, scratch.probabilities = self.new_row(space), self.new_row(space)
        scratch.indices = ints(&space.item, self.n + PADDING)
        scratch.wide = doubles(&space.item, 2 * self.n if self.k or self.alpha > 2 or self.alphas.data else 0)
        for row in range(first, end):
            if self.single:
                map_row(self, row, <Floats*>scores, &scratch)
            else:
                map_row(self, row, <Doubles*>scores, &scratch)
        return 0


cdef inline void map_row(EntmaxJob job, Py_ssize_t row, Pack* scores, const Scratch* scratch) noexcept nogil:
    cdef Pack* out = <Pack*>job.out.at(row, 0)
    cdef double loss = 0, order = ((<double*>job.alphas.start(row))[0] if job.alphas.data else job.alpha) - 1
    cdef Py_ssize_t gold = (<long long*>job.gold.start(row))[0] if job.gold.data else -1
    if job.gold.data and gold < 0:
        put_all(out, job.n, 0)
    else:
        job.stage(row, scores)
        solve_row(scores, job.n, order, scratch, out, gold, &loss)
        if job.k and keep_best(scores, out, job.n, job.k, scratch):
            solve_row(scores, job.n, order, scratch, out, gold, &loss)
    if job.gold.data:
        write(job.losses.numbers(row), 0, loss)
