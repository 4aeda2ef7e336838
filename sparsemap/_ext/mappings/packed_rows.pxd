# Rows of numbers, read a vector at a time: their padding, and lists of the entries that matter.

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy

from sparsemap._ext.base.vectors cimport (
    Floats,
    Vector,
    lane_bits,
    splat_as,
    if_above,
    larger,
    lane_max,
    lane_sum,
    unless_above,
    where_above,
)
from sparsemap._ext.base.vectors cimport Bits, lowest_bit

ctypedef fused real:
    float
    double

cdef enum:
    BLOCK = 4  # vectors; padded rows hold whole blocks
    PADDING = 32  # numbers; the most that padding adds to a row
    RUN = 64  # vectors that are summed in their own precision before the sum moves to a double


cdef inline Py_ssize_t n_runs(Py_ssize_t n_vectors) noexcept nogil:
    return (n_vectors + RUN - 1) // RUN


cdef inline Py_ssize_t run_end(Py_ssize_t run, Py_ssize_t n_vectors) noexcept nogil:
    return min((run + 1) * RUN, n_vectors)


cdef inline Py_ssize_t width(const Vector* like) noexcept nogil:
    return sizeof(Vector) // (sizeof(float) if Vector is Floats else sizeof(double))


cdef inline double precision(const Vector* like) noexcept nogil:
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


cdef inline Py_ssize_t pad(Vector* row, Py_ssize_t n, double value) noexcept nogil:
    """Fill the last block of a row of n numbers, and count its vectors."""
    cdef Py_ssize_t i
    for i in range(BLOCK):
        starting_at(row, n)[i] = splat_as(row, value)
    return (n + BLOCK * width(row) - 1) // (BLOCK * width(row)) * BLOCK


cdef inline Py_ssize_t pad_vector(Vector* row, Py_ssize_t n, double value) noexcept nogil:
    """The same for the last vector only."""
    starting_at(row, n)[0] = splat_as(row, value)
    return (n + width(row) - 1) // width(row)


cdef inline Vector only_last(const Vector* like, Py_ssize_t count, Vector x) noexcept nogil:
    """Zero all but the last `count` lanes, so that a vector can overlap the one before it."""
    cdef Py_ssize_t i
    cdef Vector lanes = x
    for i in range(width(like)):
        put(&lanes, i, width(like) - i)
    return unless_above(lanes, splat_as(like, count), x)


cdef inline bint holds_nan(const Vector* row, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if get(row, i) != get(row, i):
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


cdef inline double lower_by_top(Vector* row, Py_ssize_t n, double scale) noexcept nogil:
    """Pad a row with -inf, subtract `top_of` it and return that. Scaling comes last, so that gaps keep their digits."""
    cdef Py_ssize_t i, n_vectors = pad_vector(row, n, -INFINITY)
    cdef double top = top_of(row, n_vectors)
    for i in range(n_vectors):
        row[i] = where_above(row[i], splat_as(row, -INFINITY), (row[i] - splat_as(row, top)) * splat_as(row, scale), row[i])
    return top


cdef inline Vector weighted_gaps(const Vector* scores, const Vector* p, double top) noexcept nogil:
    return if_above(p[0], splat_as(p, 0), p[0] * (scores[0] - splat_as(p, top)))


cdef inline double expected_gap(const Vector* scores, const Vector* p, Py_ssize_t n, double top) noexcept nogil:
    """The mean of score - top under p, for at least a vector of numbers."""
    cdef Py_ssize_t run, i, size = n // width(p), tail = n - width(p)
    cdef Vector partial = only_last(p, n % width(p), weighted_gaps(starting_at(scores, tail), starting_at(p, tail), top))
    cdef double total = 0
    for run in range(n_runs(size)):
        for i in range(run * RUN, run_end(run, size)):
            partial += weighted_gaps(scores + i, p + i, top)
        total += lane_sum(partial)
        partial = splat_as(p, 0)
    return total


cdef inline Vector block_maxima(const Vector* block) noexcept nogil:
    return larger(larger(block[0], block[1]), larger(block[2], block[3]))


cdef inline Py_ssize_t list_some(
    const Vector* row, Py_ssize_t n, const Vector* maxima, double floor, double share, int* indices
) noexcept nogil:
    """List where a row of n numbers exceeds the floor. Gives up, with -1, if much more than this share of it does.

    `maxima` holds those of each two blocks, or is NULL.
    """
    cdef Py_ssize_t i, block, base, count = 0, lanes = width(row), span = 2 * BLOCK * lanes
    cdef Vector level = splat_as(row, floor)
    cdef const Vector* vectors
    cdef Bits bits
    for block in range((n + span - 1) // span):
        base = block * span
        vectors, bits = starting_at(row, base), 0
        if base + span <= n:
            if not lane_bits(maxima[block] if maxima else larger(block_maxima(vectors), block_maxima(vectors + BLOCK)), level):
                continue
            for i in range(2 * BLOCK):
                bits |= lane_bits(vectors[i], level) << (i * lanes)
        elif n >= lanes:
            for i in range((n - base) // lanes):
                bits |= lane_bits(vectors[i], level) << (i * lanes)
            i = (n - base) % lanes
            bits |= lane_bits(starting_at(row, n - lanes)[0], level) >> (lanes - i) << (n - base - i)
        else:
            for i in range(n):
                bits |= <Bits>(get(row, i) > floor) << i
        while bits:
            indices[count] = base + lowest_bit(bits)
            count += 1
            bits &= bits - 1
        if count > share * base + PADDING and share < 1:
            return -1
    return count


cdef inline Py_ssize_t list_all(const Vector* row, Py_ssize_t n, double floor, int* indices) noexcept nogil:
    return list_some(row, n, <const Vector*>NULL, floor, 1, indices)


cdef inline bint is_prefix(const int* indices, Py_ssize_t count) noexcept nogil:
    """Whether a list in rising order skips nothing, as on flat rows."""
    return count > 0 and indices[count - 1] == count - 1


cdef inline Py_ssize_t gather(
    const Vector* row, const int* indices, Py_ssize_t count, double padding, Vector* target
) noexcept nogil:
    """Copy the listed numbers into a padded row, and count its vectors."""
    cdef Py_ssize_t i
    if is_prefix(indices, count):
        copy_numbers(row, count, target)
    else:
        for i in range(count):
            put(target, i, get(row, indices[i]))
    return pad(target, count, padding)


cdef inline void scatter(
    const Vector* values, const int* indices, Py_ssize_t count, Vector* row, Py_ssize_t n
) noexcept nogil:
    """The reverse of `gather`, with zeros elsewhere."""
    cdef Py_ssize_t i
    put_all(row, n, 0)
    if is_prefix(indices, count):
        copy_numbers(values, count, row)
    else:
        for i in range(count):
            put(row, indices[i], get(values, i))
