"""The best projective tree, by the algorithm of Eisner (1996), four spans at a time.

Charts are indexed [width, first word], so neighbouring spans are neighbours in memory and the inner loop has
no horizontal maximum.

Scores and heads are laid out as in arborescence.pxi. The root precedes all words.
"""


cdef size_t eisner_scratch(size_t n) noexcept nogil:
    return (4 * n + 4) * (n + 8) * sizeof(double)


# The chart that best_projective leaves in its scratch.
cdef Chart full_chart(int n, void* scratch) noexcept nogil:
    # The stride leaves room for the lanes past the last span, whose values are never used.
    cdef Py_ssize_t stride = (n + 7) // 4 * 4, size = n * stride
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


cdef vectorised fill_chart(const Chart* chart, const double* scores, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t width, first, _split, row, near, far, stride = chart.right.by_last
    cdef double* right = chart.right.data
    cdef double* left = chart.left.data
    cdef double* right_arc = chart.right_arc.data
    cdef double* left_arc = chart.left_arc.data
    cdef Lanes inside, to_right, to_left, arc
    open_chart(chart, scores, n)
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
            arc = plus(inside, load(right_arc + row + first))
            store(right_arc + row + first, arc)
            store(right + row + first, larger(to_right, arc))
            arc = plus(inside, load(left_arc + row + first))
            store(left_arc + row + first, arc)
            store(left + row + first, larger(to_left, arc))


cdef bint best_projective(const double* scores, int n, bint single_root, int* heads, void* scratch) noexcept nogil:
    cdef Chart chart = full_chart(n, scratch)
    fill_chart(&chart, scores, n)
    return read_tree(&chart, scores, n, single_root, heads)
