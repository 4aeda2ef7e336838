# Constrained softmax (Martins and Kreutzer 2017) and constrained sparsemax (Malaviya et al. 2018).
#
# These keep each probability between a lower and an upper bound. Filling the bounds greedily, best score first, runs
# out of mass at one score, and the threshold lies near it at any scale. Bisection finds an anchor close to that score.
# Both mappings are then clip(base + height * slope, lower, upper) for a modest height, which Newton's method finds.
# Sparsemax has base score - anchor and slope 1. Softmax has base 0 and slope exp(score - anchor).

# Where an entry lies. All entries of a row that has no solution get a negative state.
cpdef enum:
    HIDDEN = 0
    FREE = 1
    AT_LOWER = 2
    AT_UPPER = 3
    DISORDERED = -1
    INFEASIBLE = -2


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


# The effect of a pivot on the scores.
cdef struct Split:
    double room  # how much mass the scores above it can take beyond their lower bounds
    double worst_above, best_below


cdef inline bint tidy_bounds(const Vector* scores, Box box, double* least, double* most) noexcept nogil:
    """Put the bounds in order, and sum those of the visible entries. Says whether that moved them only by rounding."""
    cdef Vector* lowers = <Vector*>box.lower
    cdef Vector* uppers = <Vector*>box.upper
    cdef Vector lower, upper, zero = splat_as(scores, 0), hidden = splat_as(scores, -INFINITY), disorder = zero
    cdef Sum lower_sum = empty_sum(), upper_sum = empty_sum()
    cdef Py_ssize_t i
    for i in range(box.n_vectors):
        lower, upper = if_above(scores[i], hidden, lowers[i]), if_above(scores[i], hidden, uppers[i])
        disorder = larger(larger(zero - lower, lower - upper), disorder)
        lowers[i] = lower = larger(zero, lower)
        uppers[i] = upper = larger(lower, upper)
        accumulate(&lower_sum, i, lower)
        accumulate(&upper_sum, i, upper)
    least[0], most[0] = total_of(scores, lower_sum), total_of(scores, upper_sum)
    return not lane_bits(disorder, splat_as(scores, box.tolerance))


cdef inline Split split_at(const Vector* scores, Box box, double pivot) noexcept nogil:
    cdef Vector level = splat_as(scores, pivot), hidden = splat_as(scores, -INFINITY)
    cdef Vector infinite = splat_as(scores, INFINITY), worst = infinite, best = hidden
    cdef Sum rooms = empty_sum()
    cdef Py_ssize_t i
    for i in range(box.n_vectors):
        worst = smaller(worst, where_above(scores[i], level, scores[i], infinite))
        best = larger(best, where_above(scores[i], level, hidden, scores[i]))
        accumulate(&rooms, i, if_above(scores[i], level, (<Vector*>box.upper)[i] - (<Vector*>box.lower)[i]))
    return Split(total_of(scores, rooms), lane_min(worst), lane_max(best))


cdef inline Bracket find_anchor(const Vector* scores, Box box, double top, double spare) noexcept nogil:
    """Bisect between scores, until measuring from the anchor costs few digits."""
    cdef Bracket found = Bracket(split_at(scores, box, -INFINITY).worst_above, top, spare)
    cdef Split split
    cdef double pivot, reach = 1
    if box.softmax:
        reach = tolerances.SOFTMAX_ANCHOR_REACH
    elif Vector is Doubles:
        reach = min(1.0, tolerances.SPARSEMAX_ANCHOR_REACH / box.n)
    while found.anchor - found.lowest > reach:
        pivot = rounded(scores, found.lowest / 2 + found.anchor / 2)
        split = split_at(scores, box, pivot if pivot < found.anchor else found.lowest)
        if split.room < spare:
            found.anchor, found.spare = split.best_below, spare - split.room
        else:
            found.lowest = split.worst_above
    return found


cdef inline double set_terms(const Vector* scores, Box box, double anchor) noexcept nogil:
    """Returns the total slope from the anchor down."""
    cdef Vector* terms = <Vector*>box.terms
    cdef Vector gap, zero = splat_as(scores, 0)
    cdef Vector limit = splat_as(scores, 60 if Vector is Floats else 600)  # Its exponential can still be summed.
    cdef Sum slopes = empty_sum()
    cdef Py_ssize_t i
    for i in range(box.n_vectors):
        gap = scores[i] - splat_as(scores, anchor)
        terms[i] = exp_of(smaller(gap, limit)) if box.softmax else gap
        accumulate(&slopes, i, unless_above(gap, zero, terms[i] if box.softmax else splat_as(scores, 1)))
    return total_of(scores, slopes)


cdef inline Vector unclipped(Vector term, bint softmax, double height) noexcept nogil:
    """Sparsemax adds the height in two parts, as its rounding error would be multiplied by the free entries."""
    if softmax:
        return term * splat_as(&term, height)
    return (term + splat_as(&term, height)) + splat_as(&term, height - rounded(&term, height))


cdef inline Mass clipped_mass(const Vector* terms, Box box, bint softmax, double height) noexcept nogil:
    cdef Vector value, lower, upper, one = splat_as(terms, 1)
    cdef Sum masses = empty_sum(), slopes = empty_sum()
    cdef Py_ssize_t i
    for i in range(box.n_vectors):
        value = unclipped(terms[i], softmax, height)
        lower, upper = (<Vector*>box.lower)[i], (<Vector*>box.upper)[i]
        accumulate(&masses, i, smaller(larger(value, lower), upper))
        accumulate(&slopes, i, if_above(value, lower, unless_above(value, upper, terms[i] if softmax else one)))
    return Mass(total_of(terms, masses), total_of(terms, slopes))


cdef inline double find_height(const Vector* terms, Box box, double low, double high) noexcept nogil:
    """Newton's method. Its safeguards are the secant, and bisection of the height's logarithm."""
    cdef double surplus, height = low, lack = 0, excess = INFINITY
    cdef double tolerance = max(tolerances.BOUNDED_MASS, tolerances.BOUNDED_MASS_ULPS * epsilon(terms))
    cdef Mass mass
    cdef int step
    for step in range(1, tolerances.BOUNDED_STEPS + 1):
        if box.softmax:  # A constant argument gives each mapping a loop of its own.
            mass = clipped_mass(terms, box, True, height)
        else:
            mass = clipped_mass(terms, box, False, height)
        surplus = mass.value - 1
        if surplus > 0:
            high, excess = height, surplus
        else:
            low, lack = height, -surplus
        if fabs(surplus) < tolerance or high - low < tolerances.BOUNDED_BRACKET * high:
            break
        height -= surplus / mass.slope
        if not low < height < high:
            height = low + (high - low) * lack / (lack + excess) if excess < INFINITY else high
        if not low < height <= high or step % tuning.BOUNDED_BISECTION_PERIOD == 0:
            height = sqrt(low * high)
    return height


cdef inline void pin_vertex(const real* out, Box box, signed char* states) noexcept nogil:
    """Where the bounds add up to 1, a range of heights gives one vertex, and tied entries at its end only seem free."""
    cdef const real* lower = <real*>box.lower
    cdef const real* upper = <real*>box.upper
    cdef double room, total = 0
    cdef double rounding = tolerances.BOUNDED_VERTEX_SINGLE if real is float else tolerances.BOUNDED_VERTEX_DOUBLE
    cdef Py_ssize_t i, count = 0
    cdef const signed char* first = <signed char*>memchr(states, FREE, box.n)
    if first == NULL:
        return
    for i in range(first - states, box.n):
        if states[i] == FREE:
            room = min(out[i] - lower[i], upper[i] - out[i])
            total, count = total + room, count + 1
            if total > rounding or (box.softmax and room > rounding * out[i]):
                return
    if count == 1:  # A lone free entry cannot move with the scores, and it takes up changes of the others' bounds.
        return
    for i in range(box.n):
        if states[i] == FREE:
            states[i] = AT_LOWER if out[i] - lower[i] < upper[i] - out[i] else AT_UPPER


cdef inline void write_bounded(const real* scores, Box box, real* out, signed char* states) noexcept nogil:
    cdef const real* values = <real*>box.terms
    cdef const real* lower = <real*>box.lower
    cdef const real* upper = <real*>box.upper
    cdef real hidden = -INFINITY
    cdef signed char state
    cdef Py_ssize_t i
    for i in range(box.n):
        out[i] = min(max(values[i], lower[i]), upper[i])
    for i in range(box.n):
        state = AT_UPPER if values[i] > upper[i] else FREE
        state = AT_LOWER if values[i] <= lower[i] else state
        states[i] = state if scores[i] > hidden else <signed char>HIDDEN
    pin_vertex(out, box, states)


cdef inline void set_values(const Vector* scores, Box box, double top, double least, double most) noexcept nogil:
    """Replace the terms by numbers that clip to the probabilities. `least` and `most` are the sums of the bounds."""
    cdef Vector* terms = <Vector*>box.terms
    cdef Py_ssize_t i
    if not least < 1 < most:
        put_all(terms, box.n, -1 if least >= 1 else 2)
        return
    cdef Bracket found = find_anchor(scores, box, top, 1 - least)
    cdef double height = found.spare / set_terms(scores, box, found.anchor), reach = found.anchor - found.lowest
    height = find_height(terms, box, height, exp(reach) if box.softmax else 1 + reach)
    for i in range(box.n_vectors):
        terms[i] = unclipped(terms[i], box.softmax, height)


cdef vectorised solve_bounded(Vector* scores, Box box, Vector* out, signed char* states) noexcept nogil:
    cdef double least, most
    box.n_vectors = pad_vector(scores, box.n, -INFINITY)
    cdef double top = top_of(scores, box.n_vectors)
    if not isfinite(top):
        put_all(out, box.n, degenerate_result(top))
        memset(states, FREE if isnan(top) else HIDDEN, box.n)
    elif not tidy_bounds(scores, box, &least, &most):
        memset(states, DISORDERED, box.n)
    elif least > 1 + box.tolerance or most < 1 - box.tolerance:
        memset(states, INFEASIBLE, box.n)
    elif isnan(least + most):
        put_all(out, box.n, NAN)
        memset(states, FREE, box.n)
    else:
        set_values(scores, box, top, least, most)
        if Vector is Floats:
            write_bounded(<float*>scores, box, <float*>out, states)
        else:
            write_bounded(<double*>scores, box, <double*>out, states)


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
        cdef signed char* states
        cdef Py_ssize_t row
        for row in range(first, end):
            self.copy_visible(self.source, row, scores)
            self.lower.copy(row, box.lower)
            self.upper.copy(row, box.upper)
            states = <signed char*>self.states.at(row, 0)
            if self.single:
                solve_bounded(<Floats*>scores, box, <Floats*>self.out.at(row, 0), states)
            else:
                solve_bounded(<Doubles*>scores, box, <Doubles*>self.out.at(row, 0), states)
        return 0
