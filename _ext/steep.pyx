"""Entmax beyond sparsemax.

A probability rises from the threshold with infinite slope, so no floating-point threshold is accurate enough:
at alpha 10, a probability of 0.01 lies 1e-19 above it. The unknown is therefore the smallest positive probability.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport pow
from libc.string cimport memcpy

from sparsemap._ext.vectors cimport noise


cdef double mass_over(const double* scores, Py_ssize_t n, double threshold, double order) noexcept nogil:
    """The total probability at this threshold, cut short once it reaches 1."""
    cdef Py_ssize_t i
    cdef double mass = 0
    for i in range(n):
        if scores[i] > threshold:
            mass += pow(order * (scores[i] - threshold), 1 / order)
            if mass >= 1:
                break
    return mass


cdef double last_in_support(double* scores, Py_ssize_t n, double order, double* spare) noexcept nogil:
    """Quickselect, which reorders the scores. `spare` is the mass that is left with the threshold at the result."""
    cdef Py_ssize_t i, kept, sure = 0
    cdef double pivot, mass, last = 0
    while sure < n:
        pivot = scores[sure + <Py_ssize_t>((noise(n, sure) + 1) / 2 * (n - sure))]
        mass, kept = mass_over(scores, n, pivot, order), sure
        for i in range(sure, n):
            if scores[i] > pivot or (scores[i] == pivot and mass < 1):
                scores[i], scores[kept] = scores[kept], scores[i]
                kept += 1
        if mass < 1:
            sure, last, spare[0] = kept, pivot, 1 - mass
        else:
            n = kept
    return last


cdef double steep_entmax(const double* scores, Py_ssize_t n, double top, double order, double* out) noexcept nogil:
    cdef Py_ssize_t i, ties = 0
    cdef double last, least, gap, base, mass, slope, step, spare = 1
    memcpy(out, scores, n * sizeof(double))
    last = last_in_support(out, n, order, &spare)
    for i in range(n):
        ties += scores[i] == last
    # The mass is convex in the least probability, so Newton's method descends to the root from this upper bound.
    least = spare / ties
    while True:
        gap, mass, slope = pow(least, order), ties * least, ties
        for i in range(n):
            if scores[i] > last:
                base = order * (scores[i] - last) + gap
                out[i] = pow(base, 1 / order)
                mass += out[i]
                slope += out[i] / least * (gap / base)
            else:
                out[i] = least if scores[i] == last else 0
        step = (mass - 1) / slope
        if not (mass > 1 + 2 * DBL_EPSILON and 0 < least - step < least):
            break
        least -= step
    for i in range(n):
        out[i] /= mass
    return (last - top) - gap / order


cdef void steep_product(const double* p, Py_ssize_t n, double order, double* vector, double* scratch) noexcept nogil:
    """The least probability can have a weight that dwarfs the rest, so all is measured from its entry."""
    cdef Py_ssize_t i, least = 0
    cdef double origin, total = 0, mean = 0, others = 0
    for i in range(n):
        if p[i] < p[least]:
            least = i
    origin = vector[least]
    for i in range(n):
        scratch[i] = pow(p[i], 1 - order) if i == 0 or p[i] != p[i - 1] else scratch[i - 1]
    for i in range(n):
        if p[i] == p[least]:
            total += 1
            mean += vector[i] - origin
        else:
            total += scratch[i] / scratch[least]
            mean += scratch[i] / scratch[least] * (vector[i] - origin)
    for i in range(n):
        vector[i] = (vector[i] - origin) - mean / total
        if vector[i] != 0 and i != least:
            vector[i] *= scratch[i]
            others += vector[i]
    vector[least] = -others
