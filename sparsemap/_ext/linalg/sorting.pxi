# A stable sort of indices by their scores, in linear time.
#
# Each score is rounded to a key of two digits, on an even scale from the lowest score to the highest, and a radix sort
# orders the keys. There are about n^2 of them, so few scores share one. Those that do are sorted again, on their own
# scale. An entry holds a key in its high 32 bits and an index in the low ones.


cdef inline int index_of(Bits entry) noexcept nogil:
    return <int><unsigned int>entry


cdef inline void sort_by_insertion(const double* scores, Bits* entries, int n) noexcept nogil:
    cdef int i, place
    cdef Bits entry
    for i in range(1, n):
        entry, place = entries[i], i
        while place > 0 and scores[index_of(entries[place - 1])] > scores[index_of(entry)]:
            entries[place] = entries[place - 1]
            place -= 1
        entries[place] = entry


cdef vectorised set_keys(
    const double* scores, Bits* entries, int n, int n_keys, double* values, bint* differ
) noexcept nogil:
    """Nothing is written to the entries if all their scores are equal."""
    cdef int i
    for i in range(n):
        values[i] = -scores[index_of(entries[i])]
    cdef double lowest = -largest(values, n)
    for i in range(n):
        values[i] = -values[i]
    cdef double highest = largest(values, n)
    cdef double unit = 1 if highest - lowest < INFINITY else 0.5  # Halves cannot overflow.
    cdef double share, origin = lowest * unit, spread = highest * unit - origin
    differ[0] = spread > 0
    if differ[0]:
        for i in range(n):
            share = (values[i] * unit - origin) / spread
            entries[i] = <Bits><int>((share if share > 0 else 0) * (n_keys - 1)) << 32 | <unsigned int>entries[i]


cdef inline void sort_keys(Bits* entries, int n, int digit_bits, Bits* spare, int* places) noexcept nogil:
    cdef int i, n_digits = 1 << digit_bits, low_total = 0, high_total = 0
    cdef int* low = <int*>memset(places, 0, 2 * n_digits * sizeof(int))
    cdef int* high = low + n_digits
    cdef Bits entry, digit
    for entry in entries[:n]:
        low[entry >> 32 & (n_digits - 1)] += 1
        high[entry >> (32 + digit_bits)] += 1
    for i in range(n_digits):
        low[i], low_total = low_total, low_total + low[i]
        high[i], high_total = high_total, high_total + high[i]
    for entry in entries[:n]:
        digit = entry >> 32 & (n_digits - 1)
        spare[low[digit]] = entry
        low[digit] += 1
    for entry in spare[:n]:
        digit = entry >> (32 + digit_bits)
        entries[high[digit]] = entry
        high[digit] += 1


cdef void sort_entries(const double* scores, Bits* entries, int n, Bits* scratch) noexcept nogil:
    cdef int start, end = 1, digit_bits = 1
    cdef bint differ
    if n <= tuning.LONGEST_INSERTION_SORT:
        sort_by_insertion(scores, entries, n)
        return
    while 2 << digit_bits <= n and digit_bits < tuning.RADIX_BITS:
        digit_bits += 1
    set_keys(scores, entries, n, 1 << 2 * digit_bits, <double*>scratch, &differ)
    if not differ:
        return
    sort_keys(entries, n, digit_bits, scratch, <int*>(scratch + n))
    while end < n:
        start = end - 1
        while end < n and entries[end] >> 32 == entries[start] >> 32:
            end += 1
        if 1 < end - start < n:  # Only infinite scores could all share a key.
            sort_entries(scores, entries + start, end - start, scratch)
        end += 1


cdef void sort_by_score(const double* scores, int* indices, int n, bint best_first, double* scratch) noexcept nogil:
    cdef Bits* entries = <Bits*>scratch
    cdef int i
    for i in range(n):
        entries[i] = indices[i]
    sort_entries(scores, entries, n, entries + n)
    for i in range(n):
        indices[n - 1 - i if best_first else i] = index_of(entries[i])
