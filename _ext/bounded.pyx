"""Softmax and sparsemax between bounds.

Filling the bounds greedily, best score first, runs out of mass at one score: the anchor. The threshold lies near
it at any scale. Measured from there, both mappings are clip(base + height * slope, lower, upper) for a height in
(0, 1]: sparsemax has base score - anchor and slope 1, and softmax has base 0 and slope exp(score - anchor).
"""

from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, sqrt
from libc.string cimport memset

from sparsemap._ext.arrays cimport View, rows_of
from sparsemap._ext.counting cimport ranked
from sparsemap._ext.elementary cimport exp_of
from sparsemap._ext.packed_rows cimport PADDING, RUN, gather, get, list_all, n_runs, pad, put, run_end, width
from sparsemap._ext.packs cimport Doubles, Floats, Pack, above, all_of, if_above, larger, smaller, sum_of, unless_above
from sparsemap._ext.rowwise cimport RowJob, Strided, strided
from sparsemap._ext.vectors cimport clip, fill, noise, vectorised
from sparsemap._ext.workspace cimport Workspace, doubles, ints


cdef enum:
    N_SAMPLES = 15


# Padded rows. Hidden entries have the score -inf, and both bounds 0.
cdef struct Box:
    Doubles* scores
    Doubles* lower
    Doubles* upper
    Doubles* terms  # the bases of sparsemax, or the slopes of softmax
    Doubles* pool  # the scores that can still be the anchor
    Doubles* rooms  # and how much mass each of them can take
    int* indices
    Py_ssize_t n, n_packs
    bint softmax
    double tolerance


cdef inline bint tidy_bounds(Box box, double* totals) noexcept nogil:
    """Sum the bounds of the visible entries, and say whether they are in order up to the tolerance."""
    cdef Doubles lower, upper, zero = all_of(box.scores, 0), hidden = all_of(box.scores, -INFINITY)
    cdef Doubles lowers = zero, uppers = zero, disorder = zero
    cdef Py_ssize_t i
    for i in range(box.n_packs):
        lower, upper = if_above(box.scores[i], hidden, box.lower[i]), if_above(box.scores[i], hidden, box.upper[i])
        disorder = larger(larger(zero - lower, lower - upper), disorder)
        box.lower[i] = larger(zero, lower)
        box.upper[i] = larger(box.lower[i], upper)
        lowers += box.lower[i]
        uppers += box.upper[i]
    totals[0], totals[1] = sum_of(lowers), sum_of(uppers)
    return not above(disorder, all_of(box.scores, box.tolerance))


cdef inline void sum_rooms(
    const Box* box, const Doubles* scores, Py_ssize_t n, double pivot, double* sums
) noexcept nogil:
    """The room of the n packs above the pivot, at or above it, and in all."""
    cdef Doubles level = all_of(scores, pivot), better = all_of(scores, 0), no_worse = better, total = better
    cdef Py_ssize_t i
    for i in range(n):
        better += if_above(scores[i], level, box.rooms[i])
        no_worse += unless_above(level, scores[i], box.rooms[i])
        total += box.rooms[i]
    sums[0], sums[1], sums[2] = sum_of(better), sum_of(no_worse), sum_of(total)


cdef inline double sampled_pivot(const Doubles* scores, Py_ssize_t count, double share) noexcept nogil:
    """A score with about this share of the others above it. It errs toward the middle, to keep the smaller side."""
    cdef double[N_SAMPLES] samples
    cdef int i, n = 3 if count < 8 * N_SAMPLES else N_SAMPLES
    for i in range(n):
        samples[i] = get(scores, <Py_ssize_t>((noise(i, count) + 1) / 2 * count))
    return ranked(samples, n, <int>(n * (0.1 + 0.8 * clip(share, 0, 1))), samples)


cdef inline double find_anchor(Box box, double top, double* spare) noexcept nogil:
    """Weighted quickselect. `spare` is the mass to give out, and ends as what better scores leave of it."""
    cdef const Doubles* scores = box.scores
    cdef Doubles level, sign, zero = all_of(scores, 0)
    cdef Py_ssize_t i, count = box.n, n = box.n_packs
    cdef double[3] sums
    cdef double pivot, room, anchor = top, left = spare[0]
    for i in range(n):
        box.rooms[i] = smaller(box.upper[i] - box.lower[i], all_of(scores, 1))
    sum_rooms(&box, scores, n, top, sums)
    if sums[1] >= left:
        return top
    room = sums[2]
    while count:
        pivot = sampled_pivot(scores, count, left / room if room > left else 1)
        pivot = top if pivot == -INFINITY else pivot
        sum_rooms(&box, scores, n, pivot, sums)
        level, sign, room = all_of(scores, pivot), all_of(scores, 1), sums[0]
        if sums[0] < left:
            anchor, spare[0], sign, room = pivot, left - sums[0], all_of(scores, -1), sums[2] - sums[1]
            left -= sums[1]
            if left <= 0:
                break
        for i in range(n):
            box.terms[i] = if_above(box.rooms[i], zero, (scores[i] - level) * sign)
        count = list_all(box.terms, n * width(scores), 0, box.indices)
        gather(box.rooms, box.indices, count, 0, box.rooms)
        n, scores = gather(scores, box.indices, count, -INFINITY, box.pool), box.pool
    return anchor


cdef inline double set_terms(Box box, double anchor) noexcept nogil:
    """Returns the total slope from the anchor down."""
    cdef Doubles gap, zero = all_of(box.scores, 0), total = zero
    cdef Py_ssize_t i
    for i in range(box.n_packs):
        gap = box.scores[i] - all_of(box.scores, anchor)
        box.terms[i] = exp_of(smaller(gap, all_of(box.scores, 600))) if box.softmax else gap
        total += unless_above(gap, zero, box.terms[i] if box.softmax else all_of(box.scores, 1))
    return sum_of(total)


cdef inline Doubles unclipped(const Box* box, Py_ssize_t i, double height) noexcept nogil:
    return box.terms[i] * all_of(box.terms, height) if box.softmax else box.terms[i] + all_of(box.terms, height)


cdef inline double mass_at(Box box, double height, double* slope) noexcept nogil:
    cdef Doubles value, masses, slopes, one = all_of(box.terms, 1)
    cdef Py_ssize_t run, i
    cdef double mass = 0
    slope[0] = 0
    for run in range(n_runs(box.n_packs)):
        masses = slopes = all_of(box.terms, 0)
        for i in range(run * RUN, run_end(run, box.n_packs)):
            value = unclipped(&box, i, height)
            masses += smaller(larger(value, box.lower[i]), box.upper[i])
            slopes += if_above(
                value, box.lower[i], unless_above(value, box.upper[i], box.terms[i] if box.softmax else one)
            )
        mass += sum_of(masses)
        slope[0] += sum_of(slopes)
    return mass


cdef inline double find_height(Box box, double low) noexcept nogil:
    """Newton's method, with bisection of the height's logarithm as a safeguard."""
    cdef double surplus, slope, height = low, high = 1
    cdef int step
    for step in range(500):
        surplus = mass_at(box, height, &slope) - 1
        if surplus > 0:
            high = height
        else:
            low = height
        if fabs(surplus) < 1e-14 or high - low < 5e-16 * high:
            break
        height -= surplus / slope
        if not low < height <= high or step % 8 == 7:
            height = sqrt(low * high)
    return height


cdef vectorised solve_row(Box box, double top, Pack* out, signed char* states) noexcept nogil:
    cdef double[2] totals
    cdef double spare, anchor, height = 0
    cdef Py_ssize_t i
    if not tidy_bounds(box, totals):
        memset(states, DISORDERED, box.n)
    elif totals[0] > 1 + box.tolerance or totals[1] < 1 - box.tolerance:
        memset(states, INFEASIBLE, box.n)
    elif isnan(totals[0] + totals[1]):
        for i in range(box.n):
            put(out, i, NAN)
        memset(states, FREE, box.n)
    else:
        if totals[0] < 1 < totals[1]:
            spare = 1 - totals[0]
            anchor = find_anchor(box, top, &spare)
            height = find_height(box, spare / set_terms(box, anchor))
        for i in range(box.n_packs):
            box.terms[i] = unclipped(&box, i, height) if height else all_of(box.terms, -1 if totals[0] >= 1 else 2)
        write_row(<double*>box.scores, <double*>box.terms, <double*>box.lower, <double*>box.upper, box.n, out, states)


cdef inline void write_row(
    const double* scores, const double* values, const double* lower, const double* upper, Py_ssize_t n,
    Pack* out, signed char* states,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        put(out, i, min(max(values[i], lower[i]), upper[i]))
    for i in range(n):
        states[i] = (scores[i] > -INFINITY) * (
            FREE + (values[i] <= lower[i]) * (AT_LOWER - FREE) + (values[i] > upper[i]) * (AT_UPPER - FREE)
        )


cdef class BoundedJob(RowJob):
    cdef Strided lower, upper
    cdef View states
    cdef bint softmax
    cdef double tolerance

    def __init__(self, scores, mask, out, lower, upper, states, bint softmax, double tolerance):
        RowJob.__init__(self, scores, mask, out, 40)
        self.lower, self.upper = strided(lower, self.shape), strided(upper, self.shape)
        self.states, self.softmax, self.tolerance = rows_of(states, self.n_rows), softmax, tolerance

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef Py_ssize_t row, size = self.n + PADDING
        cdef double* rows = doubles(&space.item, 6 * size)
        cdef Box box = Box(
            <Doubles*>rows, <Doubles*>(rows + size), <Doubles*>(rows + 2 * size), <Doubles*>(rows + 3 * size),
            <Doubles*>(rows + 4 * size), <Doubles*>(rows + 5 * size), ints(&space.item, size),
            self.n, 0, self.softmax, self.tolerance,
        )
        cdef signed char* states
        cdef double top
        for row in range(first, end):
            top, states = self.stage_doubles(row, <double*>box.scores), <signed char*>self.states.at(row, 0)
            if not isfinite(top):
                memset(states, FREE if isnan(top) else HIDDEN, self.n)
                continue
            box.n_packs = pad(box.scores, self.n, -INFINITY)
            if self.lower.data:
                self.lower.widen(row, <double*>box.lower)
            else:
                fill(<double*>box.lower, self.n, 0)
            if self.upper.data:
                self.upper.widen(row, <double*>box.upper)
            else:
                fill(<double*>box.upper, self.n, INFINITY)
            if self.single:
                solve_row(box, top, <Floats*>self.out.at(row, 0), states)
            else:
                solve_row(box, top, <Doubles*>self.out.at(row, 0), states)
        return 0
