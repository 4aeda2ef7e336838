# Stream compaction: select the entries of a row that exceed a bound, so that later passes see only those.

cdef enum:
    GROUP = 2 * BLOCK  # The comparisons of this many vectors fit in 64 bits.
    WHOLE_ROW = -1  # This stands for the count if nothing was selected because the whole row is in use.


cdef inline Vector group_maxima(const Vector* a) noexcept nogil:
    return larger(larger(larger(a[0], a[1]), larger(a[2], a[3])), larger(larger(a[4], a[5]), larger(a[6], a[7])))


cdef inline Py_ssize_t select_if_few(
    const Vector* row, Py_ssize_t n, const Vector* maxima, double bound, double share, int* indices
) noexcept nogil:
    """List and count where n numbers exceed the bound. Returns WHOLE_ROW if much more than that share of them do.

    `maxima` holds the `group_maxima` of the row, or is NULL.
    """
    cdef Py_ssize_t i, group, base, count = 0, lanes = width(row), span = GROUP * lanes
    cdef Vector level = splat_as(row, bound)
    cdef const Vector* vectors
    cdef Bits bits
    for group in range((n + span - 1) // span):
        base = group * span
        vectors, bits = starting_at(row, base), 0
        if base + span <= n:
            if not lane_bits(maxima[group] if maxima else group_maxima(vectors), level):
                continue
            for i in range(GROUP):
                bits |= lane_bits(vectors[i], level) << (i * lanes)
        elif n >= lanes:
            for i in range((n - base) // lanes):
                bits |= lane_bits(vectors[i], level) << (i * lanes)
            i = (n - base) % lanes
            bits |= lane_bits(starting_at(row, n - lanes)[0], level) >> (lanes - i) << (n - base - i)
        else:
            for i in range(n):
                bits |= <Bits>(get(row, i) > bound) << i
        while bits:
            indices[count] = base + lowest_bit(bits)
            count += 1
            bits &= bits - 1
        if count > share * base + PADDING and share < 1:
            return WHOLE_ROW
    return count


cdef inline Py_ssize_t select_above(const Vector* row, Py_ssize_t n, double bound, int* indices) noexcept nogil:
    return select_if_few(row, n, <const Vector*>NULL, bound, 1, indices)


cdef inline bint is_prefix(const int* indices, Py_ssize_t count) noexcept nogil:
    """Whether a rising list skips nothing, as on flat rows."""
    return count > 0 and indices[count - 1] == count - 1


cdef inline Py_ssize_t gather(
    const Vector* row, const int* indices, Py_ssize_t count, double padding, Vector* target
) noexcept nogil:
    """Copy the selected numbers into a padded row, and count its vectors."""
    cdef Py_ssize_t i
    if is_prefix(indices, count):
        copy_numbers(row, count, target)
    else:
        for i in range(count):
            put(target, i, get(row, indices[i]))
    return pad_block(target, count, padding)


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
