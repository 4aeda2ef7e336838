"""The best projective tree, by the algorithm of Eisner (1996), four spans at a time.

Charts are indexed [width, first word], so neighbouring spans are neighbours in memory and the inner loop has
no horizontal maximum.

Scores and heads are laid out as in arborescence.pxi. The root precedes all words.
"""


cdef size_t eisner_scratch(size_t n) noexcept nogil:
    return (4 * n + 4) * (n + 8) * sizeof(double)


cdef inline Py_ssize_t chart_stride(Py_ssize_t n) noexcept nogil:
    """With room for the lanes past the last span, whose values are never used."""
    return (n + 7) // 4 * 4


# The chart that best_projective leaves in its scratch.
cdef Chart full_chart(int n, void* scratch) noexcept nogil:
    cdef Py_ssize_t stride = chart_stride(n), size = n * stride
    cdef double* data = <double*>scratch
    return Chart(
        Table(data, 1 - stride, stride), Table(data + size, 1 - stride, stride),
        Table(data + 2 * size, 1 - stride, stride), Table(data + 3 * size, 1 - stride, stride),
        data + 4 * size, data + 4 * size + stride,
    )


cdef inline void open_chart(const Chart* chart, const double* scores, Py_ssize_t n) noexcept nogil:
    """Single words score nothing, and each arc starts with its own score."""
    cdef Py_ssize_t width, first, stride = chart.right.by_last
    cdef double* right_arc = chart.right_arc.data
    cdef double* left_arc = chart.left_arc.data
    fill(chart.right.data, stride, 0)
    fill(chart.left.data, stride, 0)
    for width in range(1, n):
        for first in range(n - width):
            right_arc[width * stride + first] = scores[(first + width) * n + first]
            left_arc[width * stride + first] = scores[first * n + first + width]


cdef vectorised fill_chart(const Chart* chart, const Chart* own, Py_ssize_t n) noexcept nogil:
    """`own` has the score of each arc, and may be the chart itself."""
    cdef Py_ssize_t width, first, _split, row, near, far, stride = chart.right.by_last
    cdef double* right = chart.right.data
    cdef double* left = chart.left.data
    cdef double* right_arc = chart.right_arc.data
    cdef double* left_arc = chart.left_arc.data
    cdef Lanes inside, to_right, to_left, arc
    cdef const double* to_right_score = own.right_arc.data
    cdef const double* to_left_score = own.left_arc.data
    for width in range(1, n):
        row = width * stride
        for first in range(0, n - width, 4):
            inside = load(left + row - stride + first + 1)
            to_right = to_left = splat(-INFINITY)
            near, far = first, row + first
            for _split in range(1, width):
                near += stride  # [split, first]
                far += 1 - stride  # [width - split, first + split]
                inside = larger(inside, plus(load(right + near), load(left + far - stride + 1)))
                to_right = larger(to_right, plus(load(right_arc + near), load(right + far)))
                to_left = larger(to_left, plus(load(left + near), load(left_arc + far)))
            arc = plus(inside, load(to_right_score + row + first))
            store(right_arc + row + first, arc)
            store(right + row + first, larger(to_right, arc))
            arc = plus(inside, load(to_left_score + row + first))
            store(left_arc + row + first, arc)
            store(left + row + first, larger(to_left, arc))


cdef bint best_projective(const double* scores, int n, bint single_root, int* heads, void* scratch) noexcept nogil:
    cdef Chart chart = full_chart(n, scratch)
    open_chart(&chart, scores, n)
    fill_chart(&chart, &chart, n)
    add_roots(&chart, scores, n + 1, n, single_root)
    return read_tree(&chart, n, heads)


cdef void fill_projective(const double* scores, int n, bint single_root, double* values) noexcept nogil:
    """As `ChartOracle.fill_values`."""
    cdef Chart chart = full_chart(n, values), own = full_chart(n, <double*>scores)
    fill(chart.right.data, chart.right.by_last, 0)
    fill(chart.left.data, chart.left.by_last, 0)
    fill_chart(&chart, &own, n)
    add_roots(&chart, own.opened, 1, n, single_root)


cdef int list_projective_runs(int n, bint single_root, Run* runs) noexcept nogil:
    cdef int stride = chart_stride(n), back = 1 - stride, right = 0, left = n * stride, right_arc = 2 * left
    cdef int left_arc = 3 * left, covered = 4 * left, opened = covered + stride
    cdef int word, width, row, count
    cdef Run* run = runs
    for word in range(n - 1, -1, -1):
        row = word * stride
        if word == n - 1 or not single_root:
            run[0], run = Run(covered + word + 1, 1, word + 1, opened, 1, right + row, back, -1, 0, False), run + 1
        count = 1 if single_root else word + 1
        run[0], run = Run(opened + word, 1, count, covered, 1, left + row, back, word * (n + 1), 0, False), run + 1
    for width in range(n - 1, 0, -1):
        row, count = width * stride, n - width
        run[0] = Run(right + row, count, width, right_arc + stride, stride, right + row + back, back, -1, 0, False)
        run[1] = Run(left + row, count, width, left, stride, left_arc + row, back, -1, 0, False)
        run[2] = Run(right_arc + row, count, width, right, stride, left + row + back, back, width * n, n + 1, False)
        run[3] = Run(left_arc + row, count, width, right, stride, left + row + back, back, width, n + 1, False)
        run += 4
    run[0], run[1], run[2] = leaves(right, n), leaves(left, n), leaves(covered, 1)
    return run + 3 - runs
