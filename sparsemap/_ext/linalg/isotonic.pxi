# Isotonic regression on the ranks of the scores, which oscarmax, soft ranks and soft sorting all reduce to.
#
# Each score loses a weight times its rank. Neighbours in rank whose order this reverses are pooled, and share their
# mean: this is the pool-adjacent-violators algorithm. Scores so close that they are sure to pool are never sorted.


cdef inline int append_pool(Pool* pools, int count, Pool pool, double weight) noexcept nogil:
    """Returns the new number of pools. Means are compared without a division, which would take most of the time."""
    cdef Pool* last
    cdef double excess, lead
    while count:
        last = pools + count - 1
        excess = pool.excess + pool.size * (pool.origin - last.origin)
        lead = excess * last.size - last.excess * pool.size
        if not lead >= weight * (pool.ranks * last.size - last.ranks * pool.size):
            break
        pool = Pool(last.origin, last.excess + excess, last.ranks + pool.ranks, last.size + pool.size)
        count -= 1
    pools[count] = pool
    return count + 1


cdef int pool_in_order(
    const double* scores, const int* members, const double* ranks, int n, double weight, Pool* pools
) noexcept nogil:
    cdef int i, count = 0
    for i in range(n):
        count = append_pool(pools, count, Pool(scores[members[i]], 0, ranks[i] if ranks else n - i, 1), weight)
    return count


cdef inline int append_sorted(
    const double* scores, const int* members, int n, double rank, double weight, Pool* pools, int count
) noexcept nogil:
    """Runs of close neighbours are sure to pool. Joining them first, without branches, spares most mispredictions."""
    cdef int i, start = 0, end = count
    cdef double score, origin, excess = 0, ranks = 0, previous = 0
    cdef bint joins
    for i in range(n):
        score = scores[members[i]]
        joins, previous = (i > 0) & (previous - score <= weight), score
        start, end = i + joins * (start - i), end + 1 - joins
        origin = scores[members[start]]
        excess, ranks = joins * excess + (score - origin), joins * ranks + (rank - i)
        pools[end - 1] = Pool(origin, excess, ranks, i + 1 - start)
    for i in range(count, end):
        count = append_pool(pools, count, pools[i], weight)
    return count


cdef inline double widest_split(double rise, double fall, double variance) noexcept nogil:
    """A bound on how far the mean of the best scores lies above that of the rest, from their reach around the mean."""
    cdef double bound = max(rise + variance / rise, fall + variance / fall)
    return bound if 0 < bound < rise + fall and variance > 0 else rise + fall


cdef int append_unsorted(
    const double* scores, int* members, int n, double rank, double weight, Pool* pools, int count, double* scratch
) noexcept nogil:
    """Append n > 0 scores, whose ranks go down from `rank`. Returns the new number of pools."""
    cdef double score, squares = 0, total = 0, origin = scores[members[0]], lowest = origin, highest = origin
    cdef int i, n_high = 0, n_low = 0
    cdef int* low = <int*>scratch
    for i in range(n):
        score = scores[members[i]]
        lowest, highest = min(lowest, score), max(highest, score)
        total, squares = total + (score - origin), squares + (score - origin) * (score - origin)
    cdef double mean = total / n, variance = squares / n - mean * mean, middle = lowest / 2 + highest / 2
    cdef bint dense = highest - lowest <= weight * n
    if dense and not widest_split(highest - origin - mean, origin - lowest + mean, variance) > weight * n / 2:
        return append_pool(pools, count, Pool(origin, total, n * (rank - (n - 1) / 2.0), n), weight)
    if not (dense and lowest <= middle < highest):
        sort_by_score(scores, members, n, True, scratch)
        return append_sorted(scores, members, n, rank, weight, pools, count)
    for i in members[:n]:  # Each half may pool unsorted. A branch here would be mispredicted.
        members[n_high] = low[n_low] = i
        n_high, n_low = n_high + (scores[i] > middle), n_low + (scores[i] <= middle)
    memcpy(members + n_high, low, n_low * sizeof(int))
    count = append_unsorted(scores, members, n_high, rank, weight, pools, count, scratch)
    return append_unsorted(scores, members + n_high, n_low, rank - n_high, weight, pools, count, scratch)


cdef int pool_ranks(
    const double* scores, int* members, int n, double weight, Pool* pools, double* scratch
) noexcept nogil:
    return append_unsorted(scores, members, n, n, weight, pools, 0, scratch) if n else 0


cdef void write_soft_ranks(
    const double* scores, const int* members, const Pool* pools, int count, double weight, double* out
) noexcept nogil:
    cdef int i
    cdef double mean, rank
    cdef Pool pool
    for pool in pools[:count]:
        if pool.size == 1:
            out[members[0]] = pool.ranks
        else:
            mean, rank = pool.excess / pool.size, pool.ranks / pool.size
            for i in members[:pool.size]:
                out[i] = ((scores[i] - pool.origin) - mean) / weight + rank if weight else rank
        members += pool.size
