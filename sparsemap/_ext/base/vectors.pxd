# Inline loops over dense vectors. They use AVX2 when inlined into a function that returns `vectorised`.

from libc.math cimport INFINITY, fabs

ctypedef unsigned long long Bits

cdef extern from "sparsemap/_ext/base/lanes.h" nogil:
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
    Lanes if_above(Lanes a, Lanes b, Lanes value)  # value where a > b, else 0
    Lanes load_tail(const double* source, size_t n)
    Bits lane_bits(Lanes a, Lanes b)
    int lowest_bit(Bits bits)
    double lane_sum(Lanes x)
    double lane_max(Lanes x)


cdef inline double clip(double x, double lower, double upper) noexcept nogil:
    return min(max(x, lower), upper)


cdef inline void add_exactly(double term, double* high, double* low) noexcept nogil:
    """Add to the sum high + low, where low collects the rounding errors."""
    cdef double total = high[0] + term, virtual = total - high[0]
    low[0] += (high[0] - (total - virtual)) + (term - virtual)
    high[0] = total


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


cdef inline double largest_size(const double* x, Py_ssize_t n) noexcept nogil:
    """Of the numbers that are not -inf."""
    cdef double value, size = 0
    for value in x[:n]:
        size = max(size, fabs(value) if value > -INFINITY else 0)
    return size


cdef inline double best_other(const double* x, Py_ssize_t n, Py_ssize_t skipped) noexcept nogil:
    return max(largest(x, skipped), largest(x + skipped + 1, n - skipped - 1))


cdef inline Bits bits_above(const double* x, Py_ssize_t n, double threshold) noexcept nogil:
    """Bit i says whether x[i] > threshold, for the first 64 numbers.

    Filters go through such bits. A filter that stores as it compares either mispredicts or, on processors
    that do not load past a pending store, waits at every element.
    """
    cdef Lanes level = splat(threshold)
    cdef Py_ssize_t i
    cdef Bits bits = 0
    n = min(n, 64)
    if n < 4:
        for i in range(n):
            bits |= <Bits>(x[i] > threshold) << i
        return bits
    for i in range(0, n - 4, 4):
        bits |= lane_bits(load(x + i), level) << i
    return bits | lane_bits(load(x + n - 4), level) << (n - 4)


cdef inline int list_above(const double* x, int start, int end, double threshold, int* found) noexcept nogil:
    """The indices in start..end where x > threshold, and their count."""
    cdef int base, count = 0
    cdef Bits bits
    for base in range(start, end, 64):
        bits = bits_above(x + base, end - base, threshold)
        while bits:
            found[count] = base + lowest_bit(bits)
            count += 1
            bits &= bits - 1
    return count


cdef inline Bits bits_of_maximum(const double* x, Py_ssize_t n, double maximum) noexcept nogil:
    cdef Lanes level = splat(maximum)
    cdef Py_ssize_t i
    cdef Bits below = 0
    n = min(n, 64)
    if n < 4:
        for i in range(n):
            below |= <Bits>(x[i] < maximum) << i
    else:
        for i in range(0, n - 4, 4):
            below |= lane_bits(level, load(x + i)) << i
        below |= lane_bits(level, load(x + n - 4)) << (n - 4)
    return ~below & (~<Bits>0 >> (64 - n))


cdef inline int position_of(const double* x, int n, double maximum) noexcept nogil:
    """The first index at which x reaches its maximum."""
    cdef int base
    cdef Bits bits
    for base in range(0, n, 64):
        bits = bits_of_maximum(x + base, n - base, maximum)
        if bits:
            return base + lowest_bit(bits)
    return 0


cdef inline void add_at(double* x, const int* indices, Py_ssize_t n, double amount) noexcept nogil:
    """Indices are read four at a time, so that no load has to wait for the address of the last store."""
    cdef Py_ssize_t k, a, b, c, d
    for k in range(0, n - 3, 4):
        a, b, c, d = indices[k], indices[k + 1], indices[k + 2], indices[k + 3]
        x[a] += amount
        x[b] += amount
        x[c] += amount
        x[d] += amount
    for k in range(n - n % 4, n):
        x[indices[k]] += amount


cdef inline double sum_at(const double* x, const int* indices, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    cdef double even = 0, odd = 0
    for k in range(0, n - 3, 4):
        even += x[indices[k]] + x[indices[k + 1]]
        odd += x[indices[k + 2]] + x[indices[k + 3]]
    for k in range(n - n % 4, n):
        even += x[indices[k]]
    return even + odd
