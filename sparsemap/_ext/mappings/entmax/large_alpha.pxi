# Entmax for alpha > 2.
#
# A probability rises from the threshold with infinite slope, so no floating-point threshold is accurate enough:
# at alpha 10, a probability of 0.01 lies 1e-19 above it. Instead, quickselect finds the worst score of the support,
# and Newton's method then solves for the probability of that score.


# A score above `worst` has probability (order * (score - worst) + base) ** (1 / order).
cdef struct Support:
    double order, worst, base


cdef inline Mass mass_above_worst(const Vector* scores, Py_ssize_t n, Support support, Vector* out) noexcept nogil:
    """The slope is the derivative in log(base) / order. The probabilities go to `out`, unless it is NULL."""
    cdef Vector[BLOCK] bases, p
    cdef Vector mass, slope, worst = splat_as(scores, support.worst), base = splat_as(scores, support.base)
    cdef Sum masses = empty_sum(), slopes = empty_sum()
    cdef Py_ssize_t i, j
    for i in range(0, (n + width(scores) - 1) // width(scores), 4):
        for j in range(BLOCK):
            bases[j] = splat_as(scores, support.order) * (scores[i + j] - worst) + base
            p[j] = smaller(bases[j], splat_as(scores, 2))
        log_each(p, BLOCK)
        for j in range(BLOCK):
            p[j] *= splat_as(scores, 1 / support.order)
        exp_each(p, BLOCK)
        mass = slope = splat_as(scores, 0)
        for j in range(BLOCK):
            p[j] = if_above(scores[i + j], worst, p[j])
            mass += p[j]
            slope += if_above(scores[i + j], worst, p[j] * (base / bases[j]))
            if out:
                out[i + j] = p[j]
        accumulate(&masses, i + BLOCK - 1, mass)
        accumulate(&slopes, i + BLOCK - 1, slope)
    return Mass(total_of(scores, masses), total_of(scores, slopes))


cdef inline Py_ssize_t partition(Vector* scores, Py_ssize_t n, double pivot, int* indices) noexcept nogil:
    """Move the scores above the pivot to the front, and count them."""
    cdef Py_ssize_t i, count = select_above(scores, n, pivot, indices)
    cdef double score
    for i in range(count):
        score = get(scores, indices[i])
        put(scores, indices[i], get(scores, i))
        put(scores, i, score)
    return count


cdef inline double just_below(const Vector* like, double x) noexcept nogil:
    """This is below x even for a processor that has been told to flush subnormal numbers to zero."""
    cdef double below = nextafterf(x, -INFINITY) if Vector is Floats else nextafter(x, -INFINITY)
    return below if below < x else x - (FLT_MIN if Vector is Floats else DBL_MIN)


cdef inline Py_ssize_t find_support(
    Vector* scores, Py_ssize_t n, Support* support, double* spare, int* indices
) noexcept nogil:
    """Move the support to the front, and count it. `spare` becomes the mass that is left at base 0."""
    cdef Py_ssize_t better, sure = 0
    cdef double pivot, mass
    while sure < n:
        pivot = get(scores, sure + <Py_ssize_t>((noise(n, sure) + 1) / 2 * (n - sure)))
        better = sure + partition(starting_at(scores, sure), n - sure, pivot, indices)
        mass = mass_above_worst(scores, better, Support(support.order, pivot, 0), <Vector*>NULL).value
        if mass < 1:
            support.worst, spare[0] = pivot, 1 - mass
            sure = better + partition(starting_at(scores, better), n - better, just_below(scores, pivot), indices)
        else:
            n = better
    return sure


cdef vectorised solve_large_alpha(
    const Vector* scores, Py_ssize_t n, double order, Threshold* threshold, Vector* out, int* indices
) noexcept nogil:
    """Write the probabilities of a padded row of n finite scores, and set the level. `indices` has room for n."""
    cdef Support support = Support(order, threshold.top, 0)
    cdef Mass better
    cdef Py_ssize_t i, size, ties = 0
    cdef double least, mass, step, spare = 1
    copy_numbers(scores, n, out)
    pad_block(out, n, -INFINITY)
    size = find_support(out, n, &support, &spare, indices)
    for i in range(size):
        ties += get(out, i) == support.worst
    # The mass is convex in the least probability, so Newton's method descends to the root from this upper bound.
    least = spare / ties
    while True:
        support.base = pow(least, order)
        better = mass_above_worst(out, size, support, <Vector*>NULL)
        mass = better.value + ties * least
        step = (mass - 1) / (better.slope / least + ties)
        if not (mass > 1 + tolerances.LAST_STEP_ULPS * epsilon(scores) and 0 < least - step < least):
            break
        least -= step
    mass_above_worst(scores, n, support, out)
    for i in range(n):
        put(out, i, (least if get(scores, i) == support.worst else get(out, i)) * (1 / mass))
    threshold.level = (support.worst - threshold.top) - support.base / order
