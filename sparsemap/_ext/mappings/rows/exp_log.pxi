# exp and log of vectors, within a few units in the last place. Neither reads nor returns subnormal numbers.
#
# Both split off a power of two, and sum a series for the rest. That is one long chain of dependent operations, so it
# pays to take up to a block of vectors through it together.


cdef inline double exponent_bias(const Vector* like) noexcept nogil:
    return 127 if Vector is Floats else 1023


cdef inline Vector integer_shift(const Vector* like) noexcept nogil:
    """Adding this rounds a number to an integer, and leaves that in its lowest bits."""
    return splat_as(like, 1.5 * (1ULL << (23 if Vector is Floats else 52)))


cdef inline void exp_each(Vector* x, int n) noexcept nogil:
    """In place, for numbers that do not overflow. Results too small to be normal are zero."""
    cdef int i, k, degree = 7 if Vector is Floats else 13
    cdef double coefficient = 1 / 5040.0 if Vector is Floats else 1 / 6227020800.0
    cdef Vector shift = integer_shift(x) + splat_as(x, exponent_bias(x))
    cdef Vector[BLOCK] shifted, rest, series
    for i in range(n):
        shifted[i], series[i] = x[i] * splat_as(x, M_LOG2E) + shift, splat_as(x, coefficient)
    for i in range(n):
        # log 2 comes in two parts. The first is short enough for its product to be exact.
        rest[i] = x[i] - (shifted[i] - shift) * splat_as(x, 0.693145751953125)
        rest[i] -= (shifted[i] - shift) * splat_as(x, 1.4286068203094173e-06)
    for k in range(degree):
        coefficient *= degree - k
        for i in range(n):
            series[i] = series[i] * rest[i] + splat_as(x, coefficient)
    for i in range(n):
        x[i] = if_above(x[i], splat_as(x, (2 - exponent_bias(x)) * M_LN2), series[i] * into_exponent(shifted[i]))


cdef inline void log_each(Vector* x, int n) noexcept nogil:
    """In place, for numbers below 1e30. Those too small to be normal count as the smallest that is."""
    cdef int i, k, terms = 5 if Vector is Floats else 10
    cdef Vector rest, one = splat_as(x, 1), bias = splat_as(x, exponent_bias(x))
    cdef Vector[BLOCK] doublings, ratio, series
    for i in range(n):
        x[i] = larger(x[i], into_exponent(integer_shift(x) + one))
        doublings[i] = exponent(x[i] * splat_as(x, M_SQRT2)) - bias
    for i in range(n):
        rest = x[i] * into_exponent((integer_shift(x) + bias) - doublings[i])
        ratio[i], series[i] = (rest - one) / (rest + one), splat_as(x, 2.0 / (2 * terms - 1))
    # This is the series of 2 atanh(ratio).
    for k in range(1, terms):
        for i in range(n):
            series[i] = series[i] * (ratio[i] * ratio[i]) + splat_as(x, 2.0 / (2 * (terms - k) - 1))
    for i in range(n):
        x[i] = series[i] * ratio[i] + doublings[i] * splat_as(x, M_LN2)


cdef inline Vector exp_of(Vector x) noexcept nogil:
    exp_each(&x, 1)
    return x


cdef inline Vector log_of(Vector x) noexcept nogil:
    log_each(&x, 1)
    return x
