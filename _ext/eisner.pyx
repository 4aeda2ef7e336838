"""Eisner's algorithm, four spans at a time.

Charts are indexed [width, first word], so neighbouring spans are neighbours in memory and the inner loop has
no horizontal maximum. They hold no back pointers: the few splits of the best tree are found again at the end.
"""

from libc.math cimport INFINITY

from sparsemap._ext.vectors cimport Lanes, fill, larger, load, plus, splat, store, vectorised


cdef struct Chart:
    Py_ssize_t stride  # leaves room for the lanes past the last span, whose values are never used
    double* right  # complete spans headed by their first word
    double* left  # complete spans headed by their last word
    double* right_arc  # spans under an arc from the first word to the last
    double* left_arc
    int* heads


cdef size_t eisner_scratch(size_t n) noexcept nogil:
    return (4 * n + 4) * (n + 8) * sizeof(double)


cdef vectorised fill_chart(const Chart* chart, const double* scores, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t width, first, split, row, near, far, stride = chart.stride
    cdef double* right = chart.right
    cdef double* left = chart.left
    cdef double* right_arc = chart.right_arc
    cdef double* left_arc = chart.left_arc
    cdef Lanes inside, to_right, to_left, arc
    fill(right, stride, 0)
    fill(left, stride, 0)
    for width in range(1, n):
        row = width * stride
        for first in range(n - width):
            right_arc[row + first] = scores[(first + width) * n + first]
            left_arc[row + first] = scores[first * n + first + width]
    for width in range(1, n):
        row = width * stride
        for first in range(0, n - width, 4):
            inside = load(left + row - stride + first + 1)
            to_right = to_left = splat(-INFINITY)
            near, far = first, row + first
            for split in range(1, width):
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


cdef inline int best_split(
    const Chart* chart, const double* before, const double* after, int first, int last, int low, int high, int gap
) noexcept nogil:
    """The word in low..high that maximises before[first..word] + after[word + gap..last]."""
    cdef int word, found = low
    cdef double score, best = -INFINITY
    for word in range(low, high + 1 if high > low else low):
        score = before[(word - first) * chart.stride + first] + after[(last - word - gap) * chart.stride + word + gap]
        found, best = word if score > best else found, max(best, score)
    return found


cdef void read_arc(const Chart* chart, int first, int last) noexcept nogil:
    cdef int split = best_split(chart, chart.right, chart.left, first, last, first, last - 1, 1)
    read_right(chart, first, split)
    read_left(chart, split + 1, last)


cdef void read_right(const Chart* chart, int head, int last) noexcept nogil:
    cdef int child
    while head < last:
        child = best_split(chart, chart.right_arc, chart.right, head, last, head + 1, last, 0)
        chart.heads[child] = head
        read_arc(chart, head, child)
        head = child


cdef void read_left(const Chart* chart, int first, int head) noexcept nogil:
    cdef int child
    while first < head:
        child = best_split(chart, chart.left, chart.left_arc, first, head, first, head - 1, 0)
        chart.heads[child] = head
        read_arc(chart, child, head)
        head = child


cdef bint best_projective(const double* scores, int n, bint single_root, int* heads, void* scratch) noexcept nogil:
    cdef Py_ssize_t stride = (n + 7) // 4 * 4, size = n * stride
    cdef double* tables = <double*>scratch
    cdef Chart chart = Chart(stride, tables, tables + size, tables + 2 * size, tables + 3 * size, heads)
    # The root's subtrees lie side by side. covered[j] is the best score of subtrees over the first j words,
    # and opened[j] that of the same up to a root child j, before its right half.
    cdef double* covered = tables + 4 * size
    cdef double* opened = covered + stride
    cdef int* start = <int*>(opened + stride)
    cdef int* child = start + stride
    cdef int word, other, end
    cdef double score
    fill_chart(&chart, scores, n)
    covered[0] = 0
    for word in range(n):
        opened[word] = covered[word + 1] = -INFINITY
        for other in range(1 if single_root else word + 1):
            score = covered[other] + chart.left[(word - other) * stride + other]
            if score > opened[word]:
                opened[word], start[word] = score, other
        opened[word] += scores[word * (n + 1)]
        for other in range(0 if single_root and word < n - 1 else word + 1):
            score = opened[other] + chart.right[(word - other) * stride + other]
            if score > covered[word + 1]:
                covered[word + 1], child[word] = score, other
    if covered[n] == -INFINITY:
        return False
    end = n - 1
    while end >= 0:
        word = child[end]
        heads[word] = word
        read_right(&chart, word, end)
        read_left(&chart, start[word], word)
        end = start[word] - 1
    return True
