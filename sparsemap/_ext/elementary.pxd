# exp and log of packs, within a few units in the last place. Neither reads nor returns subnormal numbers.

from libc.math cimport M_LN2, M_LOG2E, M_SQRT2

from sparsemap._ext.packs cimport Floats, Pack, all_of, exponent, if_above, into_exponent, larger


cdef inline double exponent_bias(const Pack* like) noexcept nogil:
    return 127 if Pack is Floats else 1023


cdef inline Pack integer_shift(const Pack* like) noexcept nogil:
    """Adding this rounds a number to an integer, and leaves that in its lowest bits."""
    return all_of(like, 1.5 * (1ULL << (23 if Pack is Floats else 52)))


cdef inline Pack exp_of(Pack x) noexcept nogil:
    """For x that does not overflow. Results too small to be normal are zero."""
    cdef int k, degree = 7 if Pack is Floats else 13
    cdef double coefficient = 1 / 5040.0 if Pack is Floats else 1 / 6227020800.0
    cdef Pack shift = integer_shift(&x) + all_of(&x, exponent_bias(&x))
    cdef Pack shifted = x * all_of(&x, M_LOG2E) + shift
    cdef Pack halvings = shifted - shift
    # log 2 in two parts, the first short enough for its product to be exact.
    cdef Pack rest = (x - halvings * all_of(&x, 0.693145751953125)) - halvings * all_of(&x, 1.4286068203094173e-06)
    cdef Pack series = all_of(&x, coefficient)
    for k in range(degree):
        coefficient *= degree - k
        series = series * rest + all_of(&x, coefficient)
    return if_above(x, all_of(&x, (2 - exponent_bias(&x)) * M_LN2), series * into_exponent(shifted))


cdef inline Pack log_of(Pack x) noexcept nogil:
    """For x below 1e30. Numbers too small to be normal count as the smallest that is."""
    cdef int k, terms = 5 if Pack is Floats else 10
    cdef Pack one = all_of(&x, 1), bias = all_of(&x, exponent_bias(&x))
    x = larger(x, into_exponent(integer_shift(&x) + one))
    cdef Pack doublings = exponent(x * all_of(&x, M_SQRT2)) - bias
    cdef Pack rest = x * into_exponent((integer_shift(&x) + bias) - doublings)
    # The series of 2 atanh(ratio).
    cdef Pack ratio = (rest - one) / (rest + one), series = all_of(&x, 2.0 / (2 * terms - 1))
    for k in range(1, terms):
        series = series * (ratio * ratio) + all_of(&x, 2.0 / (2 * (terms - k) - 1))
    return series * ratio + doublings * all_of(&x, M_LN2)
