# Inline loops over dense vectors. They use AVX2 when inlined into a function that returns `vectorised`.

from libc.math cimport INFINITY

cdef extern from "lanes.h" nogil:
    # `void`, with one copy of the function for each instruction set.
    ctypedef void vectorised "VECTORISED void"

    ctypedef struct Lanes:
        pass

    Lanes load(const double* source)
    void store(double* target, Lanes x)
    Lanes splat(double x)
    Lanes plus(Lanes a, Lanes b)
    Lanes minus(Lanes a, Lanes b)
    Lanes plus_product(Lanes total, Lanes a, Lanes b)
    Lanes larger(Lanes a, Lanes b)
    double lane_sum(Lanes x)
    double lane_max(Lanes x)


cdef inline double clip(double x, double lower, double upper) noexcept nogil:
    return min(max(x, lower), upper)


cdef inline double noise(unsigned int index, unsigned int seed) noexcept nogil:
    """A fixed pseudo-random number in [-1, 1)."""
    cdef unsigned int bits = (index + seed * 0x632BE5ABU) * 0x9E3779B1U
    bits = (bits ^ (bits >> 15)) * 0x85EBCA77U
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE3DU
    return <int>(bits ^ (bits >> 16)) * (1 / 2147483648.0)


cdef inline void fill(double* x, Py_ssize_t n, double value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = value


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef Lanes even = splat(0), odd = splat(0)
    cdef Py_ssize_t i = 0
    cdef double total = 0
    if n >= 8:
        while i + 8 <= n:
            even = plus_product(even, load(a + i), load(b + i))
            odd = plus_product(odd, load(a + i + 4), load(b + i + 4))
            i += 8
        total = lane_sum(plus(even, odd))
    while i < n:
        total += a[i] * b[i]
        i += 1
    return total


cdef inline double largest(const double* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef double best = -INFINITY
    cdef Lanes lanes
    if n < 4:
        for i in range(n):
            best = max(best, x[i])
        return best
    lanes = load(x + n - 4)
    while i + 4 < n:
        lanes = larger(lanes, load(x + i))
        i += 4
    return lane_max(lanes)


cdef inline int position_of(const double* x, int n, double value) noexcept nogil:
    """The first index that holds `value`, found without a branch to mispredict."""
    cdef int i, first = n - 1
    for i in range(n):
        first = min(first, i if x[i] == value else n - 1)
    return first
