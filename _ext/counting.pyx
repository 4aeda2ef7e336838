"""Selection, and projection onto simplices and budgets, without sorting."""

from libc.math cimport INFINITY

from sparsemap._ext.vectors cimport Lanes, clip, lane_sum, larger, largest, load, minus, plus, splat, vectorised


cdef vectorised select(const double* scores, int n, int rank, double* scratch, double* found) noexcept nogil:
    """Quickselect. Each round is a counting pass and a branch-free filter."""
    cdef unsigned int random = 1
    cdef int i, above, below, kept
    cdef double pivot, a, b, c
    while True:
        random = random * 1664525U + 1013904223U
        i = (<unsigned long long>random * n) >> 32
        a, b, c = scores[i], scores[(i + n // 3) % n], scores[(i + n // 3 * 2) % n]
        pivot = max(min(a, b), min(max(a, b), c))
        above = below = kept = 0
        for i in range(n):
            above += scores[i] > pivot
            below += scores[i] < pivot
        if rank < above:
            for i in range(n):
                a = scratch[kept] = scores[i]
                kept += a > pivot
        elif rank >= n - below:
            rank -= n - below
            for i in range(n):
                a = scratch[kept] = scores[i]
                kept += a < pivot
        else:
            found[0] = pivot
            return
        scores, n = scratch, kept


cdef double ranked(const double* scores, int n, int rank, double* scratch) noexcept nogil:
    cdef double found
    select(scores, n, rank, scratch, &found)
    return found


cdef bint choose(const double* scores, int n, int lower, int upper, int* chosen, double* scratch) noexcept nogil:
    cdef int i, count = 0, wanted = 0
    cdef double threshold = INFINITY
    if lower > n:
        return False
    for i in range(n):
        wanted += scores[i] > 0
    wanted = max(lower, min(wanted, upper))
    if wanted:
        threshold = ranked(scores, n, wanted - 1, scratch)
    if threshold == -INFINITY:
        return False
    for i in range(n if wanted else 0):
        chosen[count] = i
        count += scores[i] > threshold
    i = 0
    while count < wanted:
        chosen[count] = i
        count += scores[i] == threshold
        i += 1
    for i in range(count, upper):
        chosen[i] = -1
    return True


cdef inline double simplex_threshold(const double* scores, int n, double top, double* near) noexcept nogil:
    """Michelot's method on scores - top. Scores more than 1 under the top cannot be in the support."""
    cdef int i, kept = 0
    cdef double total, score, threshold = -1
    for i in range(n):
        score = near[kept] = scores[i] - top
        kept += score > -1
    while kept > 1:
        n, kept, total = kept, 0, -1
        for i in range(n):
            total += near[i]
        threshold = total / n
        for i in range(n):
            score = near[kept] = near[i]
            kept += score > threshold
        if kept == n:
            return threshold
    return -1


cdef inline double clipped_sum(const double* scores, Py_ssize_t n, double threshold) noexcept nogil:
    cdef Lanes shortfall = splat(0), zero = splat(0), minus_one = splat(-1), level = splat(threshold)
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(0, n - 3, 4):
        shortfall = plus(shortfall, larger(minus(zero, larger(minus(load(scores + i), level), zero)), minus_one))
    for i in range(n - n % 4, n):
        total += clip(scores[i] - threshold, 0, 1)
    return total - lane_sum(shortfall)


cdef inline double budget_threshold(const double* scores, int n, int total, double pivot, double* near) noexcept nogil:
    """Safeguarded Newton steps on scores - pivot. With the total-th best score as pivot, the root is in [-1, 0]."""
    cdef int i, step, positive, full, kept = 0, last_positive = -1, last_full = -1
    cdef double score, excess, low = -1, high = 0, threshold = -0.5
    for i in range(n):
        score = near[kept] = scores[i] - pivot
        kept += (score > -1) & (score < 1)
        total -= score >= 1
    for step in range(200):
        positive = full = 0
        for i in range(kept):
            positive += near[i] > threshold
            full += near[i] >= threshold + 1
        excess = clipped_sum(near, kept, threshold) - total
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
    const double* scores, int n, int lower, int upper, double* threshold, double* out, double* scratch
) noexcept nogil:
    cdef int i, total = upper
    cdef double mass, pivot = threshold[0], offset = 0
    cdef bint binding = True
    if lower < upper:
        mass = clipped_sum(scores, n, pivot)
        binding, total = not lower <= mass <= upper, lower if mass < lower else upper
    if binding and total <= 1:
        pivot = max(largest(scores, n), -1e300)
        offset = simplex_threshold(scores, n, pivot, scratch) if total else 0
    elif binding:
        pivot = ranked(scores, n, total - 1, scratch)
        offset = budget_threshold(scores, n, total, pivot, scratch)
    for i in range(n):
        out[i] = clip((scores[i] - pivot) - offset, 0, 1)
    threshold[0] = pivot + offset


cdef double project_count(
    const double* scores, int n, int lower, int upper, double origin, double* out, double* scratch
) noexcept nogil:
    project(scores, n, lower, upper, &origin, out, scratch)
    return origin
