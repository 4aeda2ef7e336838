"""Eisner's algorithm in reverse: the best score of everything outside each span."""


cdef inline double* spans_from(const Table* table, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """That span, followed by its neighbours of the same width."""
    return table.data + first * table.by_first + last * table.by_last


cdef inline void pass_on(double* target, const double* outside, const double* sibling, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        target[i] = max(target[i], outside[i] + sibling[i])


cdef inline void split_rule(
    const double* parent, const Table* before, const Table* after, const Table* before_out, const Table* after_out,
    Py_ssize_t width, Py_ssize_t split, Py_ssize_t gap, Py_ssize_t count,
) noexcept nogil:
    """For the spans of this width that are made of before[0..split] and after[split + gap..width]."""
    pass_on(spans_from(before_out, 0, split), parent, spans_from(after, split + gap, width), count)
    pass_on(spans_from(after_out, split + gap, width), parent, spans_from(before, 0, split), count)


cdef void start_at_root(
    const Chart* chart, const Chart* out, const double* scores, int n, bint single_root, double* rest
) noexcept nogil:
    """rest[j] is the best score of the root's subtrees from word j on."""
    cdef double* closed = rest + n + 1  # the same from a root child's right half on
    cdef int word, other
    fill(rest, 2 * n + 1, -INFINITY)
    rest[n] = 0
    for word in range(n - 1, -1, -1):
        for other in range(word, n):
            closed[word] = max(closed[word], span_score(&chart.right, word, other) + rest[other + 1])
            spans_from(&out.right, word, other)[0] = chart.opened[word] + rest[other + 1]
        closed[word] += scores[word * (n + 1)]
        for other in range(word, n):
            spans_from(&out.left, word, other)[0] = chart.covered[word] + closed[other]
            if not single_root:
                rest[word] = max(rest[word], span_score(&chart.left, word, other) + closed[other])


cdef vectorised descend(const Chart* chart, const Chart* out, const double* scores, int n, double* best) noexcept nogil:
    cdef Py_ssize_t width, split, first, last, count
    cdef double* to_right
    cdef double* to_left
    for width in range(n - 1, 0, -1):
        count = n - width
        for split in range(width):
            split_rule(
                spans_from(&out.right, 0, width), &chart.right_arc, &chart.right, &out.right_arc, &out.right,
                width, split + 1, 0, count,
            )
            split_rule(
                spans_from(&out.left, 0, width), &chart.left, &chart.left_arc, &out.left, &out.left_arc,
                width, split, 0, count,
            )
        to_right, to_left = spans_from(&out.right_arc, 0, width), spans_from(&out.left_arc, 0, width)
        for first in range(count):
            last = first + width
            best[last * n + first] = to_right[first] + span_score(&chart.right_arc, first, last)
            best[first * n + last] = to_left[first] + span_score(&chart.left_arc, first, last)
            # Both arcs lie over the same two halves.
            to_right[first] = max(to_right[first] + scores[last * n + first], to_left[first] + scores[first * n + last])
        for split in range(width):
            split_rule(to_right, &chart.right, &chart.left, &out.right, &out.left, width, split, 1, count)


# For each arc, write the score of the best projective tree that has it to best[dependent, head].
# `chart` is Eisner's full chart, after read_tree. `spare` holds 4 n^2 + 2 n + 1 numbers.
cdef void score_arcs(
    const Chart* chart, const double* scores, int n, bint single_root, double* best, double* spare
) noexcept nogil:
    cdef Py_ssize_t word, size = n * n
    cdef Chart out = Chart(
        Table(spare, 1 - n, n), Table(spare + size, 1 - n, n), Table(spare + 2 * size, 1 - n, n),
        Table(spare + 3 * size, 1 - n, n), NULL, NULL,
    )
    fill(spare, 4 * size, -INFINITY)
    fill(best, size, -INFINITY)
    start_at_root(chart, &out, scores, n, single_root, spare + 4 * size)
    for word in range(n):
        if scores[word * (n + 1)] > -INFINITY:  # both halves count the root arc
            best[word * (n + 1)] = chart.opened[word] - scores[word * (n + 1)] + spare[4 * size + n + 1 + word]
    descend(chart, &out, scores, n, best)
