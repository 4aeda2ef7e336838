# A row of numbers, read through a `Vector*`. A padded row ends in neutral numbers, so loops over it need no remainder.

ctypedef fused real:
    float
    double

cdef enum:
    BLOCK = 4  # Loops take this many vectors at a time. Their steps say 4, as Cython needs a literal there.
    PADDING = 32  # Padding adds at most this many numbers to a row.


cdef inline Py_ssize_t width(const Vector* like) noexcept nogil:
    """The number of lanes."""
    return sizeof(Vector) // (sizeof(float) if Vector is Floats else sizeof(double))


cdef inline double epsilon(const Vector* like) noexcept nogil:
    return FLT_EPSILON if Vector is Floats else DBL_EPSILON


cdef inline double rounded(const Vector* like, double x) noexcept nogil:
    return <float>x if Vector is Floats else x


cdef inline Vector* starting_at(const Vector* row, Py_ssize_t i) noexcept nogil:
    return <Vector*>(<char*>row + i * (sizeof(float) if Vector is Floats else sizeof(double)))


cdef inline double get(const Vector* row, Py_ssize_t i) noexcept nogil:
    return (<const float*>row)[i] if Vector is Floats else (<const double*>row)[i]


cdef inline void put(Vector* row, Py_ssize_t i, double value) noexcept nogil:
    if Vector is Floats:
        (<float*>row)[i] = <float>value
    else:
        (<double*>row)[i] = value


cdef inline void put_all(Vector* row, Py_ssize_t n, double value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        put(row, i, value)


cdef inline void copy_numbers(const Vector* row, Py_ssize_t n, Vector* target) noexcept nogil:
    memcpy(target, row, <char*>starting_at(row, n) - <char*>row)


cdef inline Py_ssize_t pad_block(Vector* row, Py_ssize_t n, double value) noexcept nogil:
    """Fill the last block of a row of n numbers, and count its vectors."""
    cdef Py_ssize_t i
    for i in range(BLOCK):
        starting_at(row, n)[i] = splat_as(row, value)
    return (n + BLOCK * width(row) - 1) // (BLOCK * width(row)) * BLOCK


cdef inline Py_ssize_t pad_vector(Vector* row, Py_ssize_t n, double value) noexcept nogil:
    """Fill the last vector of a row of n numbers, and count its vectors."""
    starting_at(row, n)[0] = splat_as(row, value)
    return (n + width(row) - 1) // width(row)


cdef inline Vector only_last(Py_ssize_t count, Vector x) noexcept nogil:
    """Zero all but the last `count` lanes, so that the last vector of an unpadded row can overlap the one before it."""
    cdef Py_ssize_t i
    cdef Vector from_end = x
    for i in range(width(&x)):
        put(&from_end, i, width(&x) - i)
    return unless_above(from_end, splat_as(&x, count), x)


cdef inline bint holds_nan(const Vector* row, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if isnan(get(row, i)):
            return True
    return False


cdef inline double top_of(const Vector* row, Py_ssize_t n_vectors) noexcept nogil:
    """The best score, or NaN if any is NaN or +inf."""
    cdef Vector best = splat_as(row, -INFINITY), invalid = splat_as(row, 0)
    cdef Py_ssize_t i
    for i in range(n_vectors):
        best = larger(row[i], best)
        invalid = larger(unless_above(splat_as(row, INFINITY), row[i], splat_as(row, 1)), invalid)
    return NAN if lane_bits(invalid, splat_as(row, 0)) else lane_max(best)


cdef inline double degenerate_result(double top) noexcept nogil:
    """What a row gives if its top is not finite: 0 if all its scores are hidden, and otherwise NaN."""
    return 0 if top == -INFINITY else NAN
