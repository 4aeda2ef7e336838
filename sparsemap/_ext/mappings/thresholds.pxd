# The threshold of entmax for 1 <= alpha <= 2, on padded rows.
#
# With order = alpha - 1, probabilities are (order * (score - threshold)) ** (1 / order) above the threshold. Their
# sum, raised to the order, is a norm and so convex in the threshold: Newton's method on it climbs to the root from
# any lower bound. The threshold of any subset of the scores is such a bound.

from libc.math cimport INFINITY, expm1, fabs, log, sqrt

from sparsemap._ext.mappings.elementary cimport exp_each, exp_of, log_each
from sparsemap._ext.mappings.packed_rows cimport BLOCK, RUN, n_runs, precision, rounded, run_end, width
from sparsemap._ext.base.vectors cimport Vector, splat_as, if_above, larger, lane_sum


cdef struct Curve:
    double order
    double total  # what the probabilities sum to; other than 1 only at order 1
    double top  # the best score
    double level  # relative to the top: the threshold, or near softmax the score that would get probability 1
    double scale  # what the stored probabilities are to be multiplied by, at orders without a closed form


cdef inline bint near_softmax(double order) noexcept nogil:
    """Here the threshold is so far away that distances from it would lose the scores' digits."""
    return order < 0.125


cdef inline bint has_closed_form(double order) noexcept nogil:
    return order == 1 or order == 0.5


cdef inline Curve curve_of(double order, double total, double top) noexcept nogil:
    """Starts where the best score alone has all the mass."""
    return Curve(order, total, top, 0 if near_softmax(order) else -total / order, 1)


cdef inline double floor_of(const Vector* like, const Curve* curve) noexcept nogil:
    """No score at or below this is in the support, whatever the rounding."""
    cdef double threshold = curve.level - (1 / curve.order if near_softmax(curve.order) else 0)
    return curve.top + threshold - 8 * precision(like) * (fabs(curve.top) + fabs(threshold))


cdef inline Vector over_level(Vector scores, const Curve* curve) noexcept nogil:
    """The level goes in two parts, since its rounding error would be multiplied by the size of the support."""
    cdef double coarse = rounded(&scores, curve.level)
    return ((scores - splat_as(&scores, curve.top)) - splat_as(&scores, coarse)) - splat_as(&scores, curve.level - coarse)


cdef inline void add_powers(Vector a, Vector b, Vector c, Vector d, bint squares, Vector* mass, Vector* slope) noexcept nogil:
    """Sum the positive parts and count them, or else sum their squares and themselves."""
    cdef Vector zero = splat_as(mass, 0), one = splat_as(mass, 1)
    if not squares:
        slope[0] += (
            (if_above(a, zero, one) + if_above(b, zero, one)) + (if_above(c, zero, one) + if_above(d, zero, one))
        )
    a, b, c, d = if_above(a, zero, a), if_above(b, zero, b), if_above(c, zero, c), if_above(d, zero, d)
    if squares:
        mass[0] += (a * a + b * b) + (c * c + d * d)
        slope[0] += (a + b) + (c + d)
    else:
        mass[0] += (a + b) + (c + d)


cdef inline void sum_powers(const Vector* scores, Py_ssize_t n, Curve curve, bint squares, double* sums) noexcept nogil:
    cdef Vector mass, slope
    cdef Py_ssize_t run, i
    sums[0] = sums[1] = 0
    for run in range(n_runs(n)):
        mass = slope = splat_as(scores, 0)
        for i in range(run * RUN, run_end(run, n), 4):
            add_powers(
                over_level(scores[i], &curve), over_level(scores[i + 1], &curve),
                over_level(scores[i + 2], &curve), over_level(scores[i + 3], &curve), squares, &mass, &slope,
            )
        sums[0] += lane_sum(mass)
        sums[1] += lane_sum(slope)


cdef inline void climb_linear(const Vector* scores, Py_ssize_t n, Curve* curve) noexcept nogil:
    """Sparsemax. A step that drops no score has landed on the root."""
    cdef double[2] sums
    cdef double last_count = INFINITY
    while True:
        sum_powers(scores, n, curve[0], False, sums)
        if not 0 < sums[1] < last_count:
            return
        last_count = sums[1]
        curve.level += (sums[0] - curve.total) / last_count
        if sums[0] <= curve.total:
            return


cdef inline void climb_quadratic(const Vector* scores, Py_ssize_t n, Curve* curve) noexcept nogil:
    """1.5-entmax, whose excesses have norm 2. A step leaves an error of at most its square for each score."""
    cdef double[2] sums
    cdef double step
    while True:
        sum_powers(scores, n, curve[0], True, sums)
        step = (sums[0] - 2 * sqrt(sums[0])) / sums[1]
        curve.level += step
        if not step > 4 * precision(scores) / sums[1] or step * step * n * width(scores) < precision(scores):
            return


cdef inline void store_logs(const Vector* scores, Py_ssize_t n, Curve curve, bint near, Vector* out) noexcept nogil:
    """The logarithms of the probabilities at the current level, wherever these are positive."""
    cdef Vector[BLOCK] logs
    cdef Vector rise, order = splat_as(scores, curve.order), one = splat_as(scores, 1)
    cdef Py_ssize_t i, j
    for i in range(0, n, 4):
        for j in range(BLOCK):
            rise = order * over_level(scores[i + j], &curve)
            logs[j] = one + rise if near else rise
        log_each(logs, BLOCK)
        for j in range(BLOCK):
            if near:  # what adding 1 rounded away
                rise = order * over_level(scores[i + j], &curve)
                logs[j] += (rise - ((one + rise) - one)) / (one + rise)
            out[i + j] = logs[j] * splat_as(scores, 1 / curve.order)


cdef inline void store_powers(const Vector* scores, Py_ssize_t n, Curve curve, Vector* out, double* sums) noexcept nogil:
    """Store the probabilities at the current level, and sum them and their slopes."""
    cdef Vector[BLOCK] p
    cdef Vector base, mass, slope, zero = splat_as(scores, 0), order = splat_as(scores, curve.order)
    cdef Vector offset = splat_as(scores, near_softmax(curve.order))
    cdef Py_ssize_t run, i, j
    sums[0] = sums[1] = 0
    for run in range(n_runs(n)):
        i = run * RUN
        if near_softmax(curve.order):
            store_logs(scores + i, run_end(run, n) - i, curve, True, out + i)
        else:
            store_logs(scores + i, run_end(run, n) - i, curve, False, out + i)
        mass = slope = zero
        for i in range(run * RUN, run_end(run, n), 4):
            for j in range(BLOCK):
                p[j] = out[i + j]
            exp_each(p, BLOCK)
            for j in range(BLOCK):
                base = offset + order * over_level(scores[i + j], &curve)
                out[i + j] = if_above(base, zero, p[j])
                mass += if_above(base, zero, p[j])
                slope += if_above(base, zero, p[j] / base)
        sums[0] += lane_sum(mass)
        sums[1] += lane_sum(slope)


cdef inline int whole_degree(double order) noexcept nogil:
    """1 / order if that is a small whole number, as for alpha 1.25 or 4 / 3, and otherwise 0."""
    cdef int degree = 0 if near_softmax(order) else <int>(1 / order + 0.5)
    return degree if fabs(degree * order - 1) < 1e-15 else 0


cdef inline void store_products(
    const Vector* scores, Py_ssize_t n, Curve curve, int degree, Vector* out, double* sums
) noexcept nogil:
    """`store_powers` for a whole degree."""
    cdef Vector[BLOCK] bases, powers
    cdef Vector mass, slope, zero = splat_as(scores, 0), order = splat_as(scores, curve.order)
    cdef Py_ssize_t run, i, j, _
    sums[0] = sums[1] = 0
    for run in range(n_runs(n)):
        mass = slope = zero
        for i in range(run * RUN, run_end(run, n), 4):
            for j in range(BLOCK):
                bases[j] = powers[j] = larger(order * over_level(scores[i + j], &curve), zero)
            for _ in range(degree - 2):
                for j in range(BLOCK):
                    powers[j] *= bases[j]
            for j in range(BLOCK):
                out[i + j] = powers[j] * bases[j]
                mass += powers[j] * bases[j]
                slope += powers[j]
        sums[0] += lane_sum(mass)
        sums[1] += lane_sum(slope)


cdef inline void climb_power(
    const Vector* scores, Py_ssize_t n, Curve* curve, double tolerance, Vector* out
) noexcept nogil:
    cdef double[2] sums
    cdef double level, last_mass = INFINITY
    cdef int degree = whole_degree(curve.order)
    while True:
        if degree > 2:
            store_products(scores, n, curve[0], degree, out, sums)
        else:
            store_powers(scores, n, curve[0], out, sums)
        curve.scale = 1 / sums[0]
        level = curve.level
        if fabs(sums[0] - 1) < 1e-4:  # this close, a step on the sum itself does as well
            curve.level += (sums[0] - 1) / sums[1]
        else:
            curve.level -= sums[0] * expm1(-curve.order * log(sums[0])) / (curve.order * sums[1])
        if not 1 + tolerance < sums[0] < last_mass or curve.level == level:
            return
        last_mass = sums[0]


cdef inline void climb_exponential(const Vector* scores, Py_ssize_t n, Curve* curve, Vector* out) noexcept nogil:
    """Softmax, which needs no search."""
    cdef Vector mass, top = splat_as(scores, curve.top)
    cdef Py_ssize_t run, i
    cdef double total = 0
    for run in range(n_runs(n)):
        mass = splat_as(scores, 0)
        for i in range(run * RUN, run_end(run, n)):
            out[i] = exp_of(scores[i] - top)
            mass += out[i]
        total += lane_sum(mass)
    curve.level, curve.scale = log(total), 1 / total


cdef inline void climb(const Vector* scores, Py_ssize_t n, Curve* curve, bint roughly, Vector* out) noexcept nogil:
    """Raise the level to the root for these n vectors. Orders without a closed form leave probabilities in `out`."""
    if curve.order == 1:
        climb_linear(scores, n, curve)
    elif curve.order == 0.5:
        climb_quadratic(scores, n, curve)
    elif curve.order == 0:
        climb_exponential(scores, n, curve, out)
    else:
        climb_power(scores, n, curve, 0.3 if roughly else 8 * precision(scores), out)
