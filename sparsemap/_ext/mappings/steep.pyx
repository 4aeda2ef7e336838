"""Entmax beyond sparsemax.

A probability rises from the threshold with infinite slope, so no floating-point threshold is accurate enough:
at alpha 10, a probability of 0.01 lies 1e-19 above it. The unknown is therefore the smallest positive probability.
"""

from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport INFINITY, nextafter, nextafterf, pow

from sparsemap._ext.mappings.elementary cimport exp_each, log_each
from sparsemap._ext.mappings.packed_rows cimport (
    BLOCK,
    RUN,
    copy_numbers,
    get,
    list_all,
    n_runs,
    pad,
    precision,
    put,
    run_end,
    starting_at,
    width,
)
from sparsemap._ext.base.vectors cimport Floats, Vector, splat_as, if_above, smaller, lane_sum
from sparsemap._ext.base.vectors cimport noise, vectorised


# Probabilities are (order * (score - last) + gap) ** (1 / order) above the last score of the support.
cdef struct Tail:
    double order, last, gap


cdef inline void sum_over(const Vector* scores, Py_ssize_t n, Tail tail, Vector* out, double* sums) noexcept nogil:
    """Sum the probabilities above the last score, and their derivatives in log(gap) / order. `out` may be NULL."""
    cdef Vector[BLOCK] bases, p
    cdef Vector mass, slope, last = splat_as(scores, tail.last), gap = splat_as(scores, tail.gap)
    cdef Py_ssize_t run, i, j, n_vectors = (n + width(scores) - 1) // width(scores)
    sums[0] = sums[1] = 0
    for run in range(n_runs(n_vectors)):
        mass = slope = splat_as(scores, 0)
        for i in range(run * RUN, run_end(run, n_vectors), 4):
            for j in range(BLOCK):
                bases[j] = splat_as(scores, tail.order) * (scores[i + j] - last) + gap
                p[j] = smaller(bases[j], splat_as(scores, 2))
            log_each(p, BLOCK)
            for j in range(BLOCK):
                p[j] *= splat_as(scores, 1 / tail.order)
            exp_each(p, BLOCK)
            for j in range(BLOCK):
                p[j] = if_above(scores[i + j], last, p[j])
                mass += p[j]
                slope += if_above(scores[i + j], last, p[j] * (gap / bases[j]))
                if out:
                    out[i + j] = p[j]
        sums[0] += lane_sum(mass)
        sums[1] += lane_sum(slope)


cdef inline Py_ssize_t bring_forward(Vector* scores, Py_ssize_t n, double floor, int* indices) noexcept nogil:
    """Move the scores above the floor to the front, and count them."""
    cdef Py_ssize_t i, count = list_all(scores, n, floor, indices)
    cdef double score
    for i in range(count):
        score = get(scores, indices[i])
        put(scores, indices[i], get(scores, i))
        put(scores, i, score)
    return count


cdef inline double just_below(const Vector* like, double x) noexcept nogil:
    """Below x even for a processor that has been told to flush subnormal numbers to zero."""
    return min(nextafterf(x, -INFINITY), x - FLT_MIN) if Vector is Floats else min(nextafter(x, -INFINITY), x - DBL_MIN)


cdef inline Py_ssize_t find_support(Vector* scores, Py_ssize_t n, Tail* tail, double* spare, int* indices) noexcept nogil:
    """Quickselect, which moves the support to the front and counts it. `spare` is the mass left at gap 0."""
    cdef Py_ssize_t i, better, sure = 0
    cdef double[2] sums
    cdef double pivot
    while sure < n:
        # Supports are mostly small, so high pivots come first.
        pivot = -INFINITY
        for i in range(1 if sure else 3):
            pivot = max(pivot, get(scores, sure + <Py_ssize_t>((noise(n, sure + i) + 1) / 2 * (n - sure))))
        better = sure + bring_forward(starting_at(scores, sure), n - sure, pivot, indices)
        sum_over(scores, better, Tail(tail.order, pivot, 0), <Vector*>NULL, sums)
        if sums[0] < 1:
            tail.last, spare[0] = pivot, 1 - sums[0]
            sure = better + bring_forward(starting_at(scores, better), n - better, just_below(scores, pivot), indices)
        else:
            n = better
    return sure


cdef vectorised solve(const Vector* scores, Py_ssize_t n, Tail* tail, Vector* out, int* indices) noexcept nogil:
    cdef Py_ssize_t i, size, ties = 0
    cdef double[2] sums
    cdef double least, mass, step, spare = 1
    copy_numbers(scores, n, out)
    pad(out, n, -INFINITY)
    size = find_support(out, n, tail, &spare, indices)
    for i in range(size):
        ties += get(out, i) == tail.last
    # The mass is convex in the least probability, so Newton's method descends to the root from this upper bound.
    least = spare / ties
    while True:
        tail.gap = pow(least, tail.order)
        sum_over(out, size, tail[0], <Vector*>NULL, sums)
        mass = sums[0] + ties * least
        step = (mass - 1) / (sums[1] / least + ties)
        if not (mass > 1 + 4 * precision(scores) and 0 < least - step < least):
            break
        least -= step
    sum_over(scores, n, tail[0], out, sums)
    for i in range(n):
        put(out, i, (least if get(scores, i) == tail.last else get(out, i)) * (1 / mass))


cdef double steep_entmax(
    const Vector* scores, Py_ssize_t n, double top, double order, Vector* out, int* indices
) noexcept nogil:
    cdef Tail tail = Tail(order, top, 0)
    solve(scores, n, &tail, out, indices)
    return (tail.last - top) - tail.gap / order
