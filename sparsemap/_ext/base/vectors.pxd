# SIMD vectors, and inline loops over arrays of doubles. All use AVX2 inside a function that returns `vectorised`.
#
# A `Vector` is 32 bytes of floats or of doubles, each in a lane, and has the arithmetic operators. A `Vector*` may
# point at any number of an array. If the compiler has no vector types, a `Vector` is a single number.
#
# `Lanes` is for code that counts on exactly four doubles. It is the same type as `Doubles` wherever the compiler has
# vector types. Elsewhere it is a struct, which is why its arithmetic is spelled as functions.

from libc.math cimport INFINITY, fabs

ctypedef unsigned long long Bits

cdef extern from "sparsemap/_ext/base/vectors.h" nogil:
    # `void`, with one copy of the function for each instruction set.
    ctypedef void vectorised "VECTORISED void"

    ctypedef float Floats
    ctypedef double Doubles
    ctypedef struct Lanes:
        pass

    Lanes load(const double* source)
    Lanes load_tail(const double* source, size_t n)  # the last n % 4 of n >= 4 numbers, and -inf in the other lanes
    void store(double* target, Lanes x)
    Lanes splat "splat_Lanes"(double x)
    Lanes plus(Lanes a, Lanes b)
    Lanes minus(Lanes a, Lanes b)
    Lanes plus_product(Lanes total, Lanes a, Lanes b)
    int lowest_bit(Bits bits)

    # C has no overloading, so the functions below pick among these.
    Floats splat_Floats(double x)
    Doubles splat_Doubles(double x)
    Floats larger_Floats(Floats a, Floats b)
    Doubles larger_Doubles(Doubles a, Doubles b)
    Lanes larger_Lanes(Lanes a, Lanes b)
    Floats smaller_Floats(Floats a, Floats b)
    Doubles smaller_Doubles(Doubles a, Doubles b)
    Floats square_root_Floats(Floats x)
    Doubles square_root_Doubles(Doubles x)
    Floats if_above_Floats(Floats a, Floats b, Floats value)
    Doubles if_above_Doubles(Doubles a, Doubles b, Doubles value)
    Lanes if_above_Lanes(Lanes a, Lanes b, Lanes value)
    Floats unless_above_Floats(Floats a, Floats b, Floats value)
    Doubles unless_above_Doubles(Doubles a, Doubles b, Doubles value)
    Floats exponent_Floats(Floats x)
    Doubles exponent_Doubles(Doubles x)
    Floats into_exponent_Floats(Floats x)
    Doubles into_exponent_Doubles(Doubles x)
    void swap_Floats(Floats* a, Floats* b, int span)
    void swap_Doubles(Doubles* a, Doubles* b, int span)
    Bits bits_Floats(Floats a, Floats b)
    Bits bits_Doubles(Doubles a, Doubles b)
    Bits bits_Lanes(Lanes a, Lanes b)
    double sum_Floats(Floats x)
    double sum_Doubles(Doubles x)
    double sum_Lanes(Lanes x)
    double max_Floats(Floats x)
    double max_Doubles(Doubles x)
    double max_Lanes(Lanes x)

ctypedef fused Vector:
    Floats
    Doubles

ctypedef fused AnyVector:
    Floats
    Doubles
    Lanes


cdef inline Vector splat_as(const Vector* like, double x) noexcept nogil:
    """x in every lane. Here and elsewhere, `like` only picks the precision."""
    if Vector is Floats:
        return splat_Floats(x)
    else:
        return splat_Doubles(x)


cdef inline AnyVector larger(AnyVector a, AnyVector b) noexcept nogil:
    """The larger of each pair of lanes, and b where either is NaN."""
    if AnyVector is Floats:
        return larger_Floats(a, b)
    elif AnyVector is Doubles:
        return larger_Doubles(a, b)
    else:
        return larger_Lanes(a, b)


cdef inline Vector smaller(Vector a, Vector b) noexcept nogil:
    if Vector is Floats:
        return smaller_Floats(a, b)
    else:
        return smaller_Doubles(a, b)


cdef inline Vector square_root(Vector x) noexcept nogil:
    if Vector is Floats:
        return square_root_Floats(x)
    else:
        return square_root_Doubles(x)


cdef inline AnyVector if_above(AnyVector a, AnyVector b, AnyVector value) noexcept nogil:
    """The value where a > b, and 0 elsewhere."""
    if AnyVector is Floats:
        return if_above_Floats(a, b, value)
    elif AnyVector is Doubles:
        return if_above_Doubles(a, b, value)
    else:
        return if_above_Lanes(a, b, value)


cdef inline Vector unless_above(Vector a, Vector b, Vector value) noexcept nogil:
    """0 where a > b, and the value elsewhere."""
    if Vector is Floats:
        return unless_above_Floats(a, b, value)
    else:
        return unless_above_Doubles(a, b, value)


cdef inline Vector exponent(Vector x) noexcept nogil:
    """The biased exponent of x >= 0."""
    if Vector is Floats:
        return exponent_Floats(x)
    else:
        return exponent_Doubles(x)


cdef inline Vector into_exponent(Vector x) noexcept nogil:
    """The power of two whose biased exponent is in the lowest bits of x."""
    if Vector is Floats:
        return into_exponent_Floats(x)
    else:
        return into_exponent_Doubles(x)


cdef inline void swap_lanes(Vector* a, Vector* b, int span) noexcept nogil:
    """Swap the odd groups of `span` lanes in a with the even ones in b. This is one step of a transposition."""
    if Vector is Floats:
        swap_Floats(a, b, span)
    else:
        swap_Doubles(a, b, span)


cdef inline Bits lane_bits(AnyVector a, AnyVector b) noexcept nogil:
    """Bit i says whether a[i] > b[i]."""
    if AnyVector is Floats:
        return bits_Floats(a, b)
    elif AnyVector is Doubles:
        return bits_Doubles(a, b)
    else:
        return bits_Lanes(a, b)


cdef inline double lane_sum(AnyVector x) noexcept nogil:
    if AnyVector is Floats:
        return sum_Floats(x)
    elif AnyVector is Doubles:
        return sum_Doubles(x)
    else:
        return sum_Lanes(x)


cdef inline double lane_max(AnyVector x) noexcept nogil:
    if AnyVector is Floats:
        return max_Floats(x)
    elif AnyVector is Doubles:
        return max_Doubles(x)
    else:
        return max_Lanes(x)


cdef inline double lane_min(Vector x) noexcept nogil:
    return -lane_max(splat_as(&x, 0) - x)


cdef inline Vector where_above(Vector a, Vector b, Vector value, Vector otherwise) noexcept nogil:
    return if_above(a, b, value) + unless_above(a, b, otherwise)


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
