# From the threshold of entmax to a row of probabilities, and its loss.

from libc.math cimport INFINITY, NAN, isfinite

from sparsemap._ext.packed_rows cimport (
    RUN,
    gather,
    get,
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
from sparsemap._ext.packs cimport Pack, all_of, if_above, larger, sum_of
from sparsemap._ext.pyramid cimport Search
from sparsemap._ext.steep cimport steep_entmax
from sparsemap._ext.thresholds cimport Curve, floor_of, has_closed_form, near_softmax, over_level

cdef enum:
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
