"""The polytope {u in [0, 1]^n : lower <= sum(u) <= upper}, in linear time and without sorting.

The projection is clip(scores - threshold, 0, 1). Newton's method finds the threshold, which on the simplex is the
algorithm of Michelot (1986). Each `scratch` holds n doubles.
"""

cdef inline int keep_marked(const double* scores, Bits bits, double* kept) noexcept nogil:
    cdef int count = 0
    while bits:
        kept[count] = scores[lowest_bit(bits)]
        count += 1
        bits &= bits - 1
    return count


cdef inline int keep_between(const double* scores, int n, double low, double high, double* kept) noexcept nogil:
    """Copy the scores with low < score <= high."""
    cdef int base, count = 0
    cdef Bits bits
    for base in range(0, n, 64):
        bits = bits_above(scores + base, n - base, low)
        if high < INFINITY:
            bits &= ~bits_above(scores + base, n - base, high)
        count += keep_marked(scores + base, bits, kept + count)
    return count


cdef inline int keep_below(const double* scores, int n, double high, double* kept) noexcept nogil:
    """Copy the finite scores below `high`. The next number down from 0 is no bound if subnormals are flushed."""
    cdef int base, count = 0
    cdef Bits bits
    for base in range(0, n, 64):
        bits = bits_above(scores + base, n - base, -INFINITY) & ~bits_of_maximum(scores + base, n - base, high)
        count += keep_marked(scores + base, bits, kept + count)
    return count


cdef vectorised select(const double* scores, int n, int rank, double* scratch, double* found) noexcept nogil:
    """Quickselect. Each round is a counting pass and a filter."""
    cdef unsigned int random = 1
    cdef int i, above, below
    cdef double pivot, a, b, c
    while rank < n:  # scores of -inf drop out along the way
        random = random * 1664525U + 1013904223U
        i = (<unsigned long long>random * n) >> 32
        a, b, c = scores[i], scores[(i + n // 3) % n], scores[(i + n // 3 * 2) % n]
        pivot = max(min(a, b), min(max(a, b), c))
        above = below = 0
        for i in range(n):
            above += scores[i] > pivot
            below += scores[i] < pivot
        if rank < above:
            n = keep_between(scores, n, pivot, INFINITY, scratch)
        elif rank >= n - below:
            rank -= n - below
            n = keep_below(scores, n, pivot, scratch)
        else:
            found[0] = pivot
            return
        scores = scratch
    found[0] = -INFINITY


cdef double ranked(const double* scores, int n, int rank, double* scratch) noexcept nogil:
    cdef double found
    select(scores, n, rank, scratch, &found)
    return found


cdef vectorised count_positive(const double* scores, Py_ssize_t n, long long* count) noexcept nogil:
    cdef Py_ssize_t i
    cdef long long total = 0
    for i in range(n):
        total += scores[i] > 0
    count[0] = total


cdef bint choose(const double* scores, int n, int lower, int upper, int* chosen, double* scratch) noexcept nogil:
    cdef int i, count
    cdef long long wanted, positive
    cdef double threshold = INFINITY
    if lower > n:
        return False
    count_positive(scores, n, &positive)
    wanted = max(lower, min(positive, upper))
    if wanted:
        threshold = 0 if wanted == positive else ranked(scores, n, wanted - 1, scratch)
    if threshold == -INFINITY:
        return False
    count = list_above(scores, 0, n, threshold, chosen)
    i = 0
    while count < wanted:
        chosen[count] = i
        count += scores[i] == threshold
        i += 1
    for i in range(count, upper):
        chosen[i] = -1
    return True


cdef inline double count_above(
    const double* scores, Py_ssize_t n, double pivot, double threshold, double* excess
) noexcept nogil:
    """How many of scores - pivot exceed the threshold, and by how much in total."""
    cdef Lanes over, totals, counts, one = splat(1), shift = splat(pivot), level = splat(threshold)
    cdef Py_ssize_t i
    cdef double count = 0
    if n < 4:
        excess[0] = 0
        for i in range(n):
            excess[0] += max(scores[i] - pivot - threshold, 0.0)
            count += scores[i] - pivot > threshold
        return count
    over = minus(load_tail(scores, n), shift)
    totals, counts = if_above(over, level, minus(over, level)), if_above(over, level, one)
    for i in range(0, n - 3, 4):
        over = minus(load(scores + i), shift)
        totals = plus(totals, if_above(over, level, minus(over, level)))
        counts = plus(counts, if_above(over, level, one))
    excess[0] = lane_sum(totals)
    return lane_sum(counts)


cdef inline double simplex_threshold(
    const double* scores, int n, double top, double guess, double* near
) noexcept nogil:
    """Newton's method on scores - top. After its first step the support only shrinks."""
    cdef double count, excess, last_count, threshold = guess if -1 < guess < 0 else -1
    if n > 64:
        n = keep_between(scores, n, nextafter(top - 1, -INFINITY), INFINITY, near)
        scores = near
    last_count = count_above(scores, n, top, threshold, &excess)
    if last_count <= 1 and threshold == -1:
        return -1
    threshold = max(threshold + (excess - 1) / last_count, -1.0)
    count = count_above(scores, n, top, threshold, &excess)
    while count != last_count:
        threshold += (excess - 1) / count
        last_count = count
        count = min(last_count, count_above(scores, n, top, threshold, &excess))
    return threshold


cdef inline double clipped_sum(const double* scores, Py_ssize_t n, double threshold) noexcept nogil:
    cdef double score, total = 0
    for score in scores[:n]:
        total += clip(score - threshold, 0, 1)
    return total


cdef inline double budget_threshold(const double* scores, int n, int total, double pivot, double* near) noexcept nogil:
    """Safeguarded Newton steps on scores - pivot. With the total-th best score as pivot, the root is in [-1, 0]."""
    cdef int i, step, kept = keep_between(scores, n, nextafter(pivot - 1, -INFINITY), pivot + 1, near)
    cdef double positive, full, excess, capped, low = -1, high = 0, threshold = -0.5
    cdef double last_positive = -1, last_full = -1
    for i in range(n):
        total -= scores[i] > pivot + 1
    for step in range(200):
        positive = count_above(near, kept, pivot, threshold, &excess)
        full = count_above(near, kept, pivot, threshold + 1, &capped)
        excess -= capped + total
        if excess == 0 or (positive == last_positive and full == last_full):
            break
        if excess > 0:
            low = threshold
        else:
            high = threshold
        threshold += excess / (positive - full)
        last_positive, last_full = positive, full
        if not low <= threshold <= high or step % 16 == 15:
            threshold, last_positive = (low + high) / 2, -1
    return threshold


cdef vectorised project(
    const double* scores, int n, int lower, int upper, double origin, double* threshold, double* out, double* scratch,
    bint* one_hot,
) noexcept nogil:
    cdef int i, total = upper
    cdef double mass, pivot = origin, offset = 0
    cdef bint binding = True
    cdef Bits near
    cdef Lanes shift, level, zero = splat(0)
    if lower < upper:
        mass = clipped_sum(scores, n, pivot)
        binding, total = not lower <= mass <= upper, lower if mass < lower else upper
    if binding and total <= 1:
        pivot = max(largest(scores, n), -tolerances.HUGE)
        near = bits_above(scores, n, pivot - 1) if n <= 64 else 0
        if total and near and not near & (near - 1):
            offset, one_hot[0] = -1, True
        elif total and pivot > -tolerances.HUGE:
            offset = simplex_threshold(scores, n, pivot, threshold[0] - pivot, scratch)
    elif binding:
        pivot = ranked(scores, n, total - 1, scratch)
        offset = budget_threshold(scores, n, total, pivot, scratch)
    threshold[0] = pivot + offset
    if n < 4 or not binding or total > 1:
        for i in range(n):
            out[i] = clip((scores[i] - pivot) - offset, 0, 1)
        return
    shift, level = splat(pivot), splat(offset)
    for i in range(0, n - 4, 4):
        store(out + i, larger(minus(minus(load(scores + i), shift), level), zero))
    store(out + n - 4, larger(minus(minus(load(scores + n - 4), shift), level), zero))


cdef bint project_count(
    const double* scores, int n, int lower, int upper, double origin, double* threshold, double* out, double* scratch
) noexcept nogil:
    cdef bint one_hot = False
    project(scores, n, lower, upper, origin, threshold, out, scratch, &one_hot)
    return one_hot
