# The threshold of entmax for 1 <= alpha <= 2, by Newton's method on a padded row.
#
# Entmax maximises <scores, p> plus the Tsallis entropy of p over the simplex (Peters, Niculae and Martins 2019). It is
# softmax at alpha 1, and sparsemax at alpha 2 (Martins and Astudillo 2016). All files here call alpha - 1 the order.
# A score above the threshold gets probability (order * (score - threshold)) ** (1 / order), and the others get 0.
#
# The sum of the probabilities is called the mass. Raised to the order it is a norm, and so convex in the threshold.
# Newton's method on it therefore rises to the root from any lower bound, and the threshold of any subset of the scores
# is such a bound. For sparsemax this is the algorithm of Michelot (1986).


cdef struct Threshold:
    double order
    double total  # The mass to reach. It can differ from 1 only at order 1.
    double top
    double level  # The threshold less the top. Near softmax it is 1 / order higher, where a probability would be 1.
    double scale  # At orders without a closed form, the search stores probabilities, and this normalises them.


# One pass over a row gives these. The slope is the rate at which the mass falls as the level rises.
cdef struct Mass:
    double value, slope


cdef inline bint near_softmax(double order) noexcept nogil:
    return order < tolerances.NEAR_SOFTMAX_ORDER


cdef inline bint has_closed_form(double order) noexcept nogil:
    return order == 1 or order == 0.5


cdef inline int whole_degree(double order) noexcept nogil:
    """1 / order if that is a small whole number, as for alpha 1.25 or 4 / 3, and otherwise 0."""
    cdef int degree = 0 if near_softmax(order) else <int>(1 / order + 0.5)
    return degree if fabs(degree * order - 1) < tolerances.WHOLE_DEGREE else 0


cdef inline Threshold lowest_threshold(double order, double total, double top) noexcept nogil:
    """The lower bound at which the top alone has all the mass."""
    return Threshold(order, total, top, 0 if near_softmax(order) else -total / order, 1)


cdef inline double support_bound(const Vector* like, const Threshold* threshold) noexcept nogil:
    """No score at or below this is in the support, whatever the rounding."""
    cdef double gap = threshold.level - (1 / threshold.order if near_softmax(threshold.order) else 0)
    return threshold.top + gap - tolerances.SUPPORT_ULPS * epsilon(like) * (fabs(threshold.top) + fabs(gap))


cdef inline Vector over_level(Vector scores, const Threshold* threshold) noexcept nogil:
    """The level is subtracted in two parts, since its rounding error would be multiplied by the size of the support."""
    cdef double coarse = rounded(&scores, threshold.level), fine = threshold.level - coarse
    return ((scores - splat_as(&scores, threshold.top)) - splat_as(&scores, coarse)) - splat_as(&scores, fine)


cdef inline void closed_form_terms(
    Vector a, Vector b, Vector c, Vector d, bint squares, Vector* mass, Vector* slope
) noexcept nogil:
    """The sum of the positive parts and their count, or with `squares` the sum of their squares and their sum."""
    cdef Vector zero = splat_as(mass, 0), one = splat_as(mass, 1)
    if not squares:
        slope[0] = (if_above(a, zero, one) + if_above(b, zero, one)) + (if_above(c, zero, one) + if_above(d, zero, one))
    a, b, c, d = if_above(a, zero, a), if_above(b, zero, b), if_above(c, zero, c), if_above(d, zero, d)
    if squares:
        mass[0], slope[0] = (a * a + b * b) + (c * c + d * d), (a + b) + (c + d)
    else:
        mass[0] = (a + b) + (c + d)


cdef inline Mass closed_form_mass(const Vector* scores, Py_ssize_t n, Threshold threshold, bint squares) noexcept nogil:
    """With `squares`, for 1.5-entmax, this is 4 times the mass and twice its slope."""
    cdef Sum masses = empty_sum(), slopes = empty_sum()
    cdef Vector mass, slope
    cdef Py_ssize_t i
    for i in range(0, n, 4):
        closed_form_terms(
            over_level(scores[i], &threshold), over_level(scores[i + 1], &threshold),
            over_level(scores[i + 2], &threshold), over_level(scores[i + 3], &threshold), squares, &mass, &slope,
        )
        accumulate(&masses, i + BLOCK - 1, mass)
        accumulate(&slopes, i + BLOCK - 1, slope)
    return Mass(total_of(scores, masses), total_of(scores, slopes))


cdef inline void solve_sparsemax(const Vector* scores, Py_ssize_t n, Threshold* threshold) noexcept nogil:
    """The slope is the size of the support, and a step that does not shrink the support has landed on the root."""
    cdef Mass mass
    cdef double last_size = INFINITY
    while True:
        mass = closed_form_mass(scores, n, threshold[0], False)
        if not 0 < mass.slope < last_size:
            return
        last_size = mass.slope
        threshold.level += (mass.value - threshold.total) / mass.slope
        if mass.value <= threshold.total:
            return


cdef inline void solve_entmax15(const Vector* scores, Py_ssize_t n, Threshold* threshold) noexcept nogil:
    """At the root, the excesses over it have norm 2. A step leaves an error of at most its square for each score."""
    cdef Mass mass
    cdef double step
    while True:
        mass = closed_form_mass(scores, n, threshold[0], True)
        step = (mass.value - 2 * sqrt(mass.value)) / mass.slope
        threshold.level += step
        if not step > tolerances.LAST_STEP_ULPS * epsilon(scores) / mass.slope:
            return
        if step * step * n * width(scores) < epsilon(scores):
            return


cdef inline void store_logs(const Vector* scores, Py_ssize_t n, Threshold threshold, Vector* out) noexcept nogil:
    """The logarithms of the probabilities at the current level, wherever these are positive."""
    cdef Vector[BLOCK] logs
    cdef Vector rise, order = splat_as(scores, threshold.order), one = splat_as(scores, 1)
    cdef bint near = near_softmax(threshold.order)
    cdef Py_ssize_t i, j
    for i in range(0, n, 4):
        for j in range(BLOCK):
            rise = order * over_level(scores[i + j], &threshold)
            logs[j] = one + rise if near else rise
        log_each(logs, BLOCK)
        if near:  # Restore what adding 1 rounded away, as log1p does.
            for j in range(BLOCK):
                rise = order * over_level(scores[i + j], &threshold)
                logs[j] += (rise - ((one + rise) - one)) / (one + rise)
        for j in range(BLOCK):
            out[i + j] = logs[j] * splat_as(scores, 1 / threshold.order)


cdef inline Mass store_powers(const Vector* scores, Py_ssize_t n, Threshold threshold, Vector* out) noexcept nogil:
    """Store the probabilities at the current level."""
    cdef Vector[BLOCK] p
    cdef Vector base, mass, slope, zero = splat_as(scores, 0), order = splat_as(scores, threshold.order)
    cdef Vector offset = splat_as(scores, 1 if near_softmax(threshold.order) else 0)
    cdef Sum masses = empty_sum(), slopes = empty_sum()
    cdef Py_ssize_t i, j
    store_logs(scores, n, threshold, out)
    for i in range(0, n, 4):
        for j in range(BLOCK):
            p[j] = out[i + j]
        exp_each(p, BLOCK)
        mass = slope = zero
        for j in range(BLOCK):
            base = offset + order * over_level(scores[i + j], &threshold)
            out[i + j] = if_above(base, zero, p[j])
            mass += if_above(base, zero, p[j])
            slope += if_above(base, zero, p[j] / base)
        accumulate(&masses, i + BLOCK - 1, mass)
        accumulate(&slopes, i + BLOCK - 1, slope)
    return Mass(total_of(scores, masses), total_of(scores, slopes))


cdef inline Mass store_whole_powers(
    const Vector* scores, Py_ssize_t n, Threshold threshold, int degree, Vector* out
) noexcept nogil:
    """`store_powers` for a whole degree, by multiplication."""
    cdef Vector[BLOCK] bases, powers
    cdef Vector zero = splat_as(scores, 0), order = splat_as(scores, threshold.order)
    cdef Sum masses = empty_sum(), slopes = empty_sum()
    cdef Py_ssize_t i, j, _
    for i in range(0, n, 4):
        for j in range(BLOCK):
            bases[j] = powers[j] = larger(order * over_level(scores[i + j], &threshold), zero)
        for _ in range(degree - 2):
            for j in range(BLOCK):
                powers[j] *= bases[j]
        for j in range(BLOCK):
            out[i + j] = powers[j] * bases[j]
        accumulate(&masses, i + BLOCK - 1, (out[i] + out[i + 1]) + (out[i + 2] + out[i + 3]))
        accumulate(&slopes, i + BLOCK - 1, (powers[0] + powers[1]) + (powers[2] + powers[3]))
    return Mass(total_of(scores, masses), total_of(scores, slopes))


cdef inline void solve_any_order(
    const Vector* scores, Py_ssize_t n, Threshold* threshold, double tolerance, Vector* out
) noexcept nogil:
    cdef Mass mass
    cdef double last_level, last_mass = INFINITY, order = threshold.order
    cdef int degree = whole_degree(order)
    while True:
        if degree > 2:
            mass = store_whole_powers(scores, n, threshold[0], degree, out)
        else:
            mass = store_powers(scores, n, threshold[0], out)
        threshold.scale, last_level = 1 / mass.value, threshold.level
        if fabs(mass.value - 1) < tuning.ENTMAX_LINEAR_MASS:
            threshold.level += (mass.value - 1) / mass.slope
        else:
            threshold.level -= mass.value * expm1(-order * log(mass.value)) / (order * mass.slope)
        if not 1 + tolerance < mass.value < last_mass or threshold.level == last_level:
            return
        last_mass = mass.value


cdef inline void solve_softmax(const Vector* scores, Py_ssize_t n, Threshold* threshold, Vector* out) noexcept nogil:
    cdef Vector top = splat_as(scores, threshold.top)
    cdef Sum masses = empty_sum()
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = exp_of(scores[i] - top)
        accumulate(&masses, i, out[i])
    cdef double mass = total_of(scores, masses)
    threshold.level, threshold.scale = log(mass), 1 / mass


cdef inline void raise_threshold(
    const Vector* scores, Py_ssize_t n, Threshold* threshold, bint roughly, Vector* out
) noexcept nogil:
    """Raise the level to the root for these n vectors. Orders without a closed form leave probabilities in `out`."""
    cdef double tolerance = tuning.ENTMAX_ROUGH_MASS if roughly else tolerances.ENTMAX_MASS_ULPS * epsilon(scores)
    if threshold.order == 1:
        solve_sparsemax(scores, n, threshold)
    elif threshold.order == 0.5:
        solve_entmax15(scores, n, threshold)
    elif threshold.order == 0:
        solve_softmax(scores, n, threshold, out)
    else:
        solve_any_order(scores, n, threshold, tolerance, out)
