# Rows of numbers, read a pack at a time: their padding, and lists of the entries that matter.

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy

from sparsemap._ext.mappings.packs cimport (
    Floats,
    Pack,
    above,
    all_of,
    if_above,
    larger,
    max_of,
    sum_of,
    unless_above,
    where_above,
)
from sparsemap._ext.base.vectors cimport Bits, lowest_bit

ctypedef fused real:
    float
    double

cdef enum:
    BLOCK = 4  # packs; padded rows hold whole blocks
    PADDING = 32  # numbers; the most that padding adds to a row
    RUN = 64  # packs that are summed in their own precision before the sum moves to a double


cdef inline Py_ssize_t n_runs(Py_ssize_t n_packs) noexcept nogil:
    return (n_packs + RUN - 1) // RUN


cdef inline Py_ssize_t run_end(Py_ssize_t run, Py_ssize_t n_packs) noexcept nogil:
    return min((run + 1) * RUN, n_packs)


cdef inline Py_ssize_t width(const Pack* like) noexcept nogil:
    return sizeof(Pack) // (sizeof(float) if Pack is Floats else sizeof(double))


cdef inline double precision(const Pack* like) noexcept nogil:
    return FLT_EPSILON if Pack is Floats else DBL_EPSILON


cdef inline double rounded(const Pack* like, double x) noexcept nogil:
    return <float>x if Pack is Floats else x


cdef inline Pack* starting_at(const Pack* row, Py_ssize_t i) noexcept nogil:
    return <Pack*>(<char*>row + i * (sizeof(float) if Pack is Floats else sizeof(double)))


cdef inline double get(const Pack* row, Py_ssize_t i) noexcept nogil:
    return (<const float*>row)[i] if Pack is Floats else (<const double*>row)[i]


cdef inline void put(Pack* row, Py_ssize_t i, double value) noexcept nogil:
    if Pack is Floats:
        (<float*>row)[i] = <float>value
    else:
        (<double*>row)[i] = value


cdef inline void put_all(Pack* row, Py_ssize_t n, double value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        put(row, i, value)


cdef inline void copy_numbers(const Pack* row, Py_ssize_t n, Pack* target) noexcept nogil:
    memcpy(target, row, <char*>starting_at(row, n) - <char*>row)


cdef inline Py_ssize_t pad(Pack* row, Py_ssize_t n, double value) noexcept nogil:
    """Fill the last block of a row of n numbers, and count its packs."""
    cdef Py_ssize_t i
    for i in range(BLOCK):
        starting_at(row, n)[i] = all_of(row, value)
    return (n + BLOCK * width(row) - 1) // (BLOCK * width(row)) * BLOCK


cdef inline Py_ssize_t pad_pack(Pack* row, Py_ssize_t n, double value) noexcept nogil:
    """The same for the last pack only."""
    starting_at(row, n)[0] = all_of(row, value)
    return (n + width(row) - 1) // width(row)


cdef inline Pack only_last(const Pack* like, Py_ssize_t count, Pack x) noexcept nogil:
    """Zero all but the last `count` lanes, so that a pack can overlap the one before it."""
    cdef Py_ssize_t i
    cdef Pack lanes = x
    for i in range(width(like)):
        put(&lanes, i, width(like) - i)
    return unless_above(lanes, all_of(like, count), x)


cdef inline bint holds_nan(const Pack* row, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if get(row, i) != get(row, i):
            return True
    return False


cdef inline double top_of(const Pack* row, Py_ssize_t n_packs) noexcept nogil:
    """The best score, or NaN if any is NaN or +inf."""
    cdef Pack best = all_of(row, -INFINITY), invalid = all_of(row, 0)
    cdef Py_ssize_t i
    for i in range(n_packs):
        best = larger(row[i], best)
        invalid = larger(unless_above(all_of(row, INFINITY), row[i], all_of(row, 1)), invalid)
    return NAN if above(invalid, all_of(row, 0)) else max_of(best)


cdef inline double lower_by_top(Pack* row, Py_ssize_t n, double scale) noexcept nogil:
    """Pad a row with -inf, subtract `top_of` it and return that. Scaling comes last, so that gaps keep their digits."""
    cdef Py_ssize_t i, n_packs = pad_pack(row, n, -INFINITY)
    cdef double top = top_of(row, n_packs)
    for i in range(n_packs):
        row[i] = where_above(row[i], all_of(row, -INFINITY), (row[i] - all_of(row, top)) * all_of(row, scale), row[i])
    return top


cdef inline Pack weighted_gaps(const Pack* scores, const Pack* p, double top) noexcept nogil:
    return if_above(p[0], all_of(p, 0), p[0] * (scores[0] - all_of(p, top)))


cdef inline double expected_gap(const Pack* scores, const Pack* p, Py_ssize_t n, double top) noexcept nogil:
    """The mean of score - top under p, for at least a pack of numbers."""
    cdef Py_ssize_t run, i, size = n // width(p), tail = n - width(p)
    cdef Pack partial = only_last(p, n % width(p), weighted_gaps(starting_at(scores, tail), starting_at(p, tail), top))
    cdef double total = 0
    for run in range(n_runs(size)):
        for i in range(run * RUN, run_end(run, size)):
            partial += weighted_gaps(scores + i, p + i, top)
        total += sum_of(partial)
        partial = all_of(p, 0)
    return total


cdef inline Pack block_maxima(const Pack* block) noexcept nogil:
    return larger(larger(block[0], block[1]), larger(block[2], block[3]))


cdef inline Py_ssize_t list_some(
    const Pack* row, Py_ssize_t n, const Pack* maxima, double floor, double share, int* indices
) noexcept nogil:
    """List where a row of n numbers exceeds the floor. Gives up, with -1, if much more than this share of it does.

    `maxima` holds those of each two blocks, or is NULL.
    """
    cdef Py_ssize_t i, block, base, count = 0, lanes = width(row), span = 2 * BLOCK * lanes
    cdef Pack level = all_of(row, floor)
    cdef const Pack* packs
    cdef Bits bits
    for block in range((n + span - 1) // span):
        base = block * span
        packs, bits = starting_at(row, base), 0
        if base + span <= n:
            if not above(maxima[block] if maxima else larger(block_maxima(packs), block_maxima(packs + BLOCK)), level):
                continue
            for i in range(2 * BLOCK):
                bits |= above(packs[i], level) << (i * lanes)
        elif n >= lanes:
            for i in range((n - base) // lanes):
                bits |= above(packs[i], level) << (i * lanes)
            i = (n - base) % lanes
            bits |= above(starting_at(row, n - lanes)[0], level) >> (lanes - i) << (n - base - i)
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


cdef inline Py_ssize_t list_all(const Pack* row, Py_ssize_t n, double floor, int* indices) noexcept nogil:
    return list_some(row, n, <const Pack*>NULL, floor, 1, indices)


cdef inline bint is_prefix(const int* indices, Py_ssize_t count) noexcept nogil:
    """Whether a list in rising order skips nothing, as on flat rows."""
    return count > 0 and indices[count - 1] == count - 1


cdef inline Py_ssize_t gather(
    const Pack* row, const int* indices, Py_ssize_t count, double padding, Pack* target
) noexcept nogil:
    """Copy the listed numbers into a padded row, and count its packs."""
    cdef Py_ssize_t i
    if is_prefix(indices, count):
        copy_numbers(row, count, target)
    else:
        for i in range(count):
            put(target, i, get(row, indices[i]))
    return pad(target, count, padding)


cdef inline void scatter(
    const Pack* values, const int* indices, Py_ssize_t count, Pack* row, Py_ssize_t n
) noexcept nogil:
    """The reverse of `gather`, with zeros elsewhere."""
    cdef Py_ssize_t i
    put_all(row, n, 0)
    if is_prefix(indices, count):
        copy_numbers(values, count, row)
    else:
        for i in range(count):
            put(row, indices[i], get(values, i))
