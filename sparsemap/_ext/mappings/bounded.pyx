"""Softmax and sparsemax between bounds.

Filling the bounds greedily, best score first, runs out of mass at one score, and the threshold lies near it at any
scale. Measured from an anchor close to that score, both mappings are clip(base + height * slope, lower, upper) for a
modest height: sparsemax has base score - anchor and slope 1, and softmax has base 0 and slope exp(score - anchor).
"""

from libc.math cimport INFINITY, NAN, exp, fabs, isfinite, isnan, sqrt
from libc.string cimport memchr, memset

from sparsemap._ext.base.arrays cimport View, rows_of
from sparsemap._ext.mappings.elementary cimport exp_of
from sparsemap._ext.mappings.packed_rows cimport RUN, n_runs, pad_vector, precision, put_all, real, rounded, run_end, top_of
from sparsemap._ext.base.vectors cimport (
    Doubles,
    Floats,
    Vector,
    lane_bits,
    splat_as,
    if_above,
    larger,
    lane_max,
    lane_min,
    smaller,
    lane_sum,
    unless_above,
    where_above,
)
from sparsemap._ext.mappings.rowwise cimport RowJob, Strided, strided
from sparsemap._ext.base.vectors cimport vectorised
from sparsemap._ext.base.memory cimport Workspace


# What goes with a padded row of scores. Hidden entries have the score -inf, and both bounds 0.
cdef struct Box:
    void* lower
    void* upper
    void* terms  # the bases of sparsemax, or the slopes of softmax
    Py_ssize_t n, n_vectors
    bint softmax
    double tolerance


# The mass runs out at a score from `lowest` to `anchor`. Better scores leave `spare` of it.
cdef struct Bracket:
    double lowest, anchor, spare


cdef inline bint tidy_bounds(const Vector* scores, Box box, double* totals) noexcept nogil:
    """Sum the bounds of the visible entries, and say whether they are in order up to the tolerance."""
    cdef Vector* lowers = <Vector*>box.lower
    cdef Vector* uppers = <Vector*>box.upper
    cdef Vector lower, upper, least, most, zero = splat_as(scores, 0), hidden = splat_as(scores, -INFINITY), disorder = zero
    cdef Py_ssize_t run, i
    totals[0] = totals[1] = 0
    for run in range(n_runs(box.n_vectors)):
        least = most = zero
        for i in range(run * RUN, run_end(run, box.n_vectors)):
            lower, upper = if_above(scores[i], hidden, lowers[i]), if_above(scores[i], hidden, uppers[i])
            disorder = larger(larger(zero - lower, lower - upper), disorder)
            lower = larger(zero, lower)
            upper = larger(lower, upper)
            lowers[i], uppers[i], least, most = lower, upper, least + lower, most + upper
        totals[0] += lane_sum(least)
        totals[1] += lane_sum(most)
    return not lane_bits(disorder, splat_as(scores, box.tolerance))


cdef inline double room_above(const Vector* scores, Box box, double pivot, double* neighbours) noexcept nogil:
    """How much mass the scores above the pivot can take. Also finds the worst of them, and the best of the rest."""
    cdef Vector rooms, level = splat_as(scores, pivot), hidden = splat_as(scores, -INFINITY), zero = splat_as(scores, 0)
    cdef Vector worst = zero - hidden, best = hidden
    cdef Py_ssize_t run, i
    cdef double room = 0
    for run in range(n_runs(box.n_vectors)):
        rooms = zero
        for i in range(run * RUN, run_end(run, box.n_vectors)):
            rooms += if_above(scores[i], level, (<Vector*>box.upper)[i] - (<Vector*>box.lower)[i])
            worst = smaller(worst, where_above(scores[i], level, scores[i], zero - hidden))
            best = larger(best, where_above(scores[i], level, hidden, scores[i]))
        room += lane_sum(rooms)
    neighbours[0], neighbours[1] = lane_min(worst), lane_max(best)
    return room


cdef inline Bracket find_anchor(const Vector* scores, Box box, double top, double spare) noexcept nogil:
    """Bisection between scores, until measuring from the anchor costs few digits."""
    cdef double[2] neighbours
    # The height is a double, so beside doubles its rounding shows, once for each entry of sparsemax.
    cdef double room, pivot, reach = 8 if box.softmax else 1 if Vector is Floats else min(1.0, 64.0 / box.n)
    room_above(scores, box, -INFINITY, neighbours)
    cdef Bracket found = Bracket(neighbours[0], top, spare)
    while found.anchor - found.lowest > reach:
        pivot = rounded(scores, found.lowest / 2 + found.anchor / 2)
        room = room_above(scores, box, pivot if pivot < found.anchor else found.lowest, neighbours)
        if room < spare:
            found.anchor, found.spare = neighbours[1], spare - room
        else:
            found.lowest = neighbours[0]
    return found


cdef inline double set_terms(const Vector* scores, Box box, double anchor) noexcept nogil:
    """Returns the total slope from the anchor down."""
    cdef Vector* terms = <Vector*>box.terms
    cdef Vector gap, slopes, zero = splat_as(scores, 0), limit = splat_as(scores, 60 if Vector is Floats else 600)
    cdef Py_ssize_t run, i
    cdef double total = 0
    for run in range(n_runs(box.n_vectors)):
        slopes = zero
        for i in range(run * RUN, run_end(run, box.n_vectors)):
            gap = scores[i] - splat_as(scores, anchor)
            terms[i] = exp_of(smaller(gap, limit)) if box.softmax else gap
            slopes += unless_above(gap, zero, terms[i] if box.softmax else splat_as(scores, 1))
        total += lane_sum(slopes)
    return total


cdef inline Vector unclipped(Vector term, bint softmax, double height) noexcept nogil:
    """Sparsemax adds the height in two parts, as its rounding error would be multiplied by the free entries."""
    if softmax:
        return term * splat_as(&term, height)
    return (term + splat_as(&term, height)) + splat_as(&term, height - rounded(&term, height))


cdef inline double mass_at(const Vector* terms, Box box, bint softmax, double height, double* slope) noexcept nogil:
    cdef Vector value, lower, upper, masses, slopes, one = splat_as(terms, 1)
    cdef Py_ssize_t run, i
    cdef double mass = 0
    slope[0] = 0
    for run in range(n_runs(box.n_vectors)):
        masses = slopes = splat_as(terms, 0)
        for i in range(run * RUN, run_end(run, box.n_vectors)):
            value, lower, upper = unclipped(terms[i], softmax, height), (<Vector*>box.lower)[i], (<Vector*>box.upper)[i]
            masses += smaller(larger(value, lower), upper)
            slopes += if_above(value, lower, unless_above(value, upper, terms[i] if softmax else one))
        mass += lane_sum(masses)
        slope[0] += lane_sum(slopes)
    return mass


cdef inline double find_height(const Vector* terms, Box box, bint softmax, double low, double high) noexcept nogil:
    """Newton's method. Its safeguards are the secant, and bisection of the height's logarithm."""
    cdef double surplus, slope, height = low, lack = 0, excess = INFINITY
    cdef int step
    for step in range(500):
        surplus = mass_at(terms, box, softmax, height, &slope) - 1
        if surplus > 0:
            high, excess = height, surplus
        else:
            low, lack = height, -surplus
        if fabs(surplus) < max(1e-14, 3 * precision(terms)) or high - low < 5e-16 * high:
            break
        height -= surplus / slope
        if not low < height < high:
            height = low + (high - low) * lack / (lack + excess) if excess < INFINITY else high
        if not low < height <= high or step % 8 == 7:
            height = sqrt(low * high)
    return height


cdef inline void pin_vertex(const real* out, Box box, signed char* states) noexcept nogil:
    """Where the bounds add up to 1, a range of heights gives one vertex, and tied entries at its end only seem free."""
    cdef const real* lower = <real*>box.lower
    cdef const real* upper = <real*>box.upper
    cdef double room, total = 0, rounding = 2e-6 if real is float else 1e-13
    cdef Py_ssize_t i, count = 0
    cdef const signed char* first = <signed char*>memchr(states, FREE, box.n)
    for i in range(box.n if first == NULL else first - states, box.n):
        if states[i] == FREE:
            room = min(out[i] - lower[i], upper[i] - out[i])
            total, count = total + room, count + 1
            if total > rounding or (box.softmax and room > rounding * out[i]):
                return
    # A lone free entry cannot move with the scores, and it takes up changes of the others' bounds.
    for i in range(box.n if count > 1 else 0):
        if states[i] == FREE:
            states[i] = AT_LOWER if out[i] - lower[i] < upper[i] - out[i] else AT_UPPER


cdef inline void write_row(const real* scores, Box box, real* out, signed char* states) noexcept nogil:
    cdef const real* values = <real*>box.terms
    cdef const real* lower = <real*>box.lower
    cdef const real* upper = <real*>box.upper
    cdef real hidden = -INFINITY
    cdef Py_ssize_t i
    for i in range(box.n):
        out[i] = min(max(values[i], lower[i]), upper[i])
    for i in range(box.n):
        states[i] = (scores[i] > hidden) * (
            FREE + (values[i] <= lower[i]) * (AT_LOWER - FREE) + (values[i] > upper[i]) * (AT_UPPER - FREE)
        )
    pin_vertex(out, box, states)


cdef inline void set_values(const Vector* scores, Box box, double top, const double* totals) noexcept nogil:
    """Leave the probabilities in the terms, but for clipping."""
    cdef Vector* terms = <Vector*>box.terms
    cdef Py_ssize_t i
    if not totals[0] < 1 < totals[1]:
        put_all(terms, box.n, -1 if totals[0] >= 1 else 2)
        return
    cdef Bracket found = find_anchor(scores, box, top, 1 - totals[0])
    cdef double height = found.spare / set_terms(scores, box, found.anchor), reach = found.anchor - found.lowest
    if box.softmax:
        height = find_height(terms, box, True, height, exp(reach))
    else:
        height = find_height(terms, box, False, height, 1 + reach)
    for i in range(box.n_vectors):
        terms[i] = unclipped(terms[i], box.softmax, height)


cdef vectorised solve_row(Vector* scores, Box box, Vector* out, signed char* states) noexcept nogil:
    cdef double[2] totals
    box.n_vectors = pad_vector(scores, box.n, -INFINITY)
    cdef double top = top_of(scores, box.n_vectors)
    if not isfinite(top):
        put_all(out, box.n, top if isnan(top) else 0)
        memset(states, FREE if isnan(top) else HIDDEN, box.n)
    elif not tidy_bounds(scores, box, totals):
        memset(states, DISORDERED, box.n)
    elif totals[0] > 1 + box.tolerance or totals[1] < 1 - box.tolerance:
        memset(states, INFEASIBLE, box.n)
    elif isnan(totals[0] + totals[1]):
        put_all(out, box.n, NAN)
        memset(states, FREE, box.n)
    else:
        set_values(scores, box, top, totals)
        if Vector is Floats:
            write_row(<float*>scores, box, <float*>out, states)
        else:
            write_row(<double*>scores, box, <double*>out, states)


cdef class BoundedJob(RowJob):
    """The bounds are in the scores' precision."""

    cdef Strided lower, upper
    cdef View states
    cdef bint softmax
    cdef double tolerance

    def __init__(self, scores, mask, out, lower, upper, states, bint softmax, double tolerance):
        RowJob.__init__(self, scores, mask, out, 15)
        self.lower, self.upper = strided(lower, self.shape), strided(upper, self.shape)
        self.states, self.softmax, self.tolerance = rows_of(states, self.n_rows), softmax, tolerance

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef void* scores = self.new_row(space)
        cdef Box box = Box(
            self.new_row(space), self.new_row(space), self.new_row(space), self.n, 0, self.softmax, self.tolerance
        )
        cdef Py_ssize_t row
        for row in range(first, end):
            self.stage(self.source, row, scores)
            self.lower.copy(row, box.lower)
            self.upper.copy(row, box.upper)
            if self.single:
                solve_row(<Floats*>scores, box, <Floats*>self.out.at(row, 0), <signed char*>self.states.at(row, 0))
            else:
                solve_row(<Doubles*>scores, box, <Doubles*>self.out.at(row, 0), <signed char*>self.states.at(row, 0))
        return 0
