"""Total-variation denoising and isotonic pooling, in linear time."""

# The proximal steps of fusedmax and oscarmax, which pool scores into groups that share a value.
#
# Both take n > 0 finite scores and a positive penalty. They replace each score by its group's value, up to a
# constant, and number the groups from 0 in `groups`. Scratch memory comes from the arena and is not given back.


# Crossing a knot from left to right adds slope * x + intercept to a piecewise linear function.
cdef struct Knot:
    double position, slope, intercept


cdef bint all_fuse(const double* scores, int n, double penalty) noexcept nogil:
    """Whether no prefix pulls away from the mean by more than the penalty."""
    cdef double pull = 0, mean = 0
    cdef int i
    for i in range(n):
        mean += scores[i]
    mean /= n
    for i in range(n - 1):
        pull += scores[i] - mean
        if not fabs(pull) < penalty:
            return False
    return True


cdef int pool_neighbours(double* scores, int n, double penalty, int* groups, Arena* arena) except -1 nogil:
    """Dynamic programming on the derivative of the cost of a prefix, as a function of its last value.

    Each step clips the derivative to the penalty, which removes knots at both ends and adds two.
    """
    if all_fuse(scores, n, penalty):  # this also keeps out penalties so large that they would swamp the scores
        fill(scores, n, 0)
        memset(groups, 0, n * sizeof(int))
        return 0
    cdef Knot* first = <Knot*>take(arena, 2 * <size_t>n * sizeof(Knot)) + n
    cdef Knot* end = first
    cdef double* lows = doubles(arena, n)
    cdef double* highs = doubles(arena, n)
    cdef double slope, intercept, level, value, outside = 0
    cdef int i, group = 0
    for i in range(n):
        slope, intercept, level = 1, -outside - scores[i], -penalty if i < n - 1 else 0
        while first < end and slope * first.position + intercept < level:
            slope, intercept = slope + first.slope, intercept + first.intercept
            first += 1
        lows[i] = (level - intercept) / slope
        first -= 1
        first[0] = Knot(lows[i], slope, intercept + penalty)
        slope, intercept = 1, outside - scores[i]
        while first + 1 < end and slope * (end - 1).position + intercept > penalty:
            end -= 1
            slope, intercept = slope - end.slope, intercept - end.intercept
        highs[i] = (penalty - intercept) / slope
        end[0] = Knot(highs[i], -slope, penalty - intercept)
        end += 1
        outside = penalty
    scores[n - 1], groups[n - 1], value = lows[n - 1], 0, lows[n - 1]
    for i in range(n - 2, -1, -1):
        group += not lows[i] <= value <= highs[i]
        value = clip(value, lows[i], highs[i])
        scores[i], groups[i] = value, group
    return 0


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
    """A bucket sort that stops at buckets whose scores are sure to pool."""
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
    n_buckets = n if highest - lowest > 2 * pools.penalty * n else 4  # most scores this dense pool in wide buckets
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
    """Add the penalty times each score's rank, and pool adjacent violators of the order."""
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
