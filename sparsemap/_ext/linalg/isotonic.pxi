# Isotonic regression on the ranks of the scores, which oscarmax and the ranking factor both reduce to.
#
# Each score gains the penalty times its rank, counted from the best. Neighbours in rank whose order this reverses are
# pooled, and share their mean: this is the pool-adjacent-violators algorithm. The ranks come from a bucket sort, which
# does not sort a bucket whose scores are so close that they are sure to pool.


# The pools so far, best first. Pool g holds the ranks from starts[g] up to starts[g + 1].
cdef struct Pools:
    const double* scores
    double penalty
    int count
    int* starts
    double* sums


cdef inline double pool_value(const Pools* pools, int pool) noexcept nogil:
    cdef double start = pools.starts[pool], end = pools.starts[pool + 1]
    return pools.sums[pool] / (end - start) + pools.penalty * (start + end - 1) / 2


cdef inline void append_pool(Pools* pools, int size, double total) noexcept nogil:
    cdef int last = pools.count
    pools.starts[last + 1], pools.sums[last] = pools.starts[last] + size, total
    while last > 0 and pool_value(pools, last) >= pool_value(pools, last - 1):
        last -= 1
        pools.starts[last + 1] = pools.starts[last + 2]
        pools.sums[last] += pools.sums[last + 1]
    pools.count = last + 1


cdef inline double widest_split(double rise, double fall, double variance) noexcept nogil:
    """A bound on how far the mean of the best scores lies above that of the rest, from their reach around the mean."""
    cdef double bound = max(rise + variance / rise, fall + variance / fall)
    return bound if 0 < bound < rise + fall and variance > 0 else rise + fall


cdef int append_in_order(Pools* pools, int* indices, int n, Arena* arena) except -1 nogil:
    """Append the n scores at these indices, best first."""
    cdef Arena mark = arena[0]
    cdef double score, mean, split, squares = 0, total = 0, origin = pools.scores[indices[0]]
    cdef double lowest = origin, highest = origin
    cdef int i, start, n_buckets
    for i in range(n):
        score = pools.scores[indices[i]]
        lowest, highest = min(lowest, score), max(highest, score)
        total, squares = total + (score - origin), squares + (score - origin) * (score - origin)
    mean = total / n
    split = widest_split(highest - origin - mean, origin - lowest + mean, squares / n - mean * mean) if n > 1 else 0
    if not split > pools.penalty * n / 2:
        append_pool(pools, n, total + n * origin)
        return 0
    n_buckets = n if highest - lowest > 2 * pools.penalty * n else tuning.DENSE_BUCKETS
    cdef int* ends = ints(arena, n_buckets + 1)
    cdef int* buckets = ints(arena, n)
    cdef int* unsorted = <int*>memcpy(ints(arena, n), indices, n * sizeof(int))
    memset(ends, 0, (n_buckets + 1) * sizeof(int))
    for i in range(n):
        buckets[i] = min(<int>((highest - pools.scores[indices[i]]) / (highest - lowest) * n_buckets), n_buckets - 1)
        ends[buckets[i] + 1] += 1
    for i in range(n_buckets):
        ends[i + 1] += ends[i]
    for i in range(n):
        indices[ends[buckets[i]]] = unsorted[i]
        ends[buckets[i]] += 1
    start = 0
    for i in range(n_buckets):
        if ends[i] > start:
            append_in_order(pools, indices + start, ends[i] - start, arena)
        start = ends[i]
    arena[0] = mark
    return 0


cdef int pool_ranks(double* scores, int n, double penalty, int* groups, Arena* arena) except -1 nogil:
    cdef Pools pools = Pools(scores, penalty, 0, ints(arena, n + 1), doubles(arena, n))
    cdef int* indices = ints(arena, n)
    cdef int i, pool
    cdef double value
    for i in range(n):
        indices[i] = i
    pools.starts[0] = 0
    append_in_order(&pools, indices, n, arena)
    for pool in range(pools.count):
        value = pool_value(&pools, pool)
        for i in range(pools.starts[pool], pools.starts[pool + 1]):
            scores[indices[i]], groups[indices[i]] = value, pool
    return 0
