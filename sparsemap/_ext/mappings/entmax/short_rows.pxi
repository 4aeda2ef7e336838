# The thresholds of sparsemax and 1.5-entmax for several short rows at once.
#
# On one short row, a Newton step of threshold.pxi mostly waits for its sums across lanes and for its division. Here the
# rows are transposed, so that each has a lane of its own and each vector is a column. There are then no such sums, and
# one division serves all the rows. As in long_rows.pxi, the threshold of a max-pooled row is the starting point.
# A row that has converged stands still, so its result does not depend on the others.

cdef enum:
    MOST_LANES = 8


cdef inline Vector transpose(const void** rows, Py_ssize_t start, Vector* columns, Vector* total) noexcept nogil:
    """Store a square of columns from `start` on, add them to the total, and return their maximum."""
    cdef Py_ssize_t i, stage, lanes = width(columns), half = lanes // 2
    cdef Vector[MOST_LANES] square
    cdef Vector best, partial
    for i in range(lanes):
        square[i] = starting_at(<const Vector*>rows[i], start)[0]
    for stage in range(2):
        for i in range(lanes):
            if 2 << stage < lanes and not i & (1 << stage):
                swap_lanes(&square[i], &square[i + (1 << stage)], 1 << stage)
    # The last stage stores as it goes: a loop that only copies would become a memcpy through the stack.
    best = partial = columns[0] = square[0]
    for i in range(half):
        swap_lanes(&square[i], &square[i + half], half)
        columns[i], columns[i + half] = square[i], square[i + half]
        best = larger(larger(square[i], square[i + half]), best) if i else larger(square[0], square[half])
        partial = partial + (square[i] + square[i + half]) if i else square[0] + square[half]
    total[0] += partial
    return best


cdef inline void subtract_from_all(Vector* columns, Py_ssize_t n, Vector top) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(0, n, 4):
        for j in range(BLOCK):
            columns[i + j] -= top


cdef inline Vector raise_levels(const Vector* gaps, Py_ssize_t n, bint squares, Vector* level) noexcept nogil:
    """Newton's method on n padded columns. Returns the last steps, which may be too small to change the levels."""
    cdef Vector mass, slope, more_mass, more_slope, step, progress
    cdef Vector zero = splat_as(gaps, 0), one = splat_as(gaps, 1)
    cdef Vector last_count = splat_as(gaps, INFINITY), height = level[0]
    cdef Vector least_step = square_root(splat_as(gaps, epsilon(gaps) / n))
    cdef Py_ssize_t i
    while True:
        mass = slope = zero
        for i in range(0, n, 4):
            closed_form_terms(
                gaps[i] - height, gaps[i + 1] - height, gaps[i + 2] - height, gaps[i + 3] - height, squares,
                &more_mass, &more_slope,
            )
            mass, slope = mass + more_mass, slope + more_slope
        if squares:
            step = (mass - splat_as(gaps, 2) * square_root(mass)) / slope
            progress = step - least_step
        else:
            step = (mass - one) / slope
            progress = if_above(step, zero, last_count - slope)
            last_count = smaller(slope, last_count)
        if not lane_bits(progress, zero):
            break
        height += if_above(progress, zero, step)
    level[0] = height
    return step


cdef inline Bits search_transposed(
    const void** rows, Py_ssize_t n, double order, Vector* columns, Threshold* thresholds
) noexcept nogil:
    """There is a row for each lane, and each is at least a vector long. `columns` holds 2 * (n + BLOCK) vectors.

    Returns a bit for each row that may hold NaN.
    """
    cdef Py_ssize_t i, lanes = width(columns), n_maxima = (n + lanes - 1) // lanes, whole = (n_maxima - 1) * lanes
    cdef Vector* maxima = columns + n + BLOCK
    cdef Vector step, top, hidden = splat_as(columns, -INFINITY), total = splat_as(columns, 0)
    cdef Vector level = splat_as(columns, -1 / order)
    # The last square can overlap the one before it, and no score may count twice among the maxima.
    transpose(rows, n - lanes, columns + n - lanes, &total)
    top = hidden
    for i in range(whole, n):
        top = larger(top, columns[i])
    maxima[n_maxima - 1] = top
    for i in range(n_maxima - 1):
        maxima[i] = transpose(rows, i * lanes, columns + i * lanes, &total)
        top = larger(top, maxima[i])
    for i in range(BLOCK):
        columns[n + i] = maxima[n_maxima + i] = hidden
    subtract_from_all(columns, n, top)
    subtract_from_all(maxima, n_maxima, top)
    if order == 1:
        raise_levels(maxima, n_maxima, False, &level)
        step = raise_levels(columns, n, False, &level)
    else:
        raise_levels(maxima, n_maxima, True, &level)
        step = raise_levels(columns, n, True, &level)
    for i in range(lanes):
        thresholds[i] = Threshold(order, 1, get(&top, i), get(&level, i) + get(&step, i), 1)
    return ~lane_bits(splat_as(columns, INFINITY), total)
