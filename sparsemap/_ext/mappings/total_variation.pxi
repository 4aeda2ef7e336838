# One-dimensional total-variation denoising, the proximal step of fusedmax.
#
# It minimises |x - scores| ** 2 / 2 + penalty * sum(|x[i + 1] - x[i]|), in linear time, by the dynamic program of
# Johnson (2013). The least cost of a prefix is a function of its last value, with a piecewise linear derivative. Each
# step clips that derivative to the penalty, which removes knots at both ends and adds two.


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
    """Replace n > 0 finite scores by x, up to a constant, and number its runs of equal values from 0 in `groups`.

    The penalty is positive. Scratch memory comes from the arena and is not given back.
    """
    if all_fuse(scores, n, penalty):  # This keeps out penalties so large that they would swamp the scores.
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
