"""Reads the best projective tree from Eisner's chart, which holds the best scores of four kinds of span.

The chart has no back pointers, so the few splits of the best tree are found again.
"""

cdef struct Table:
    double* data
    Py_ssize_t by_first, by_last  # strides


cdef struct Chart:
    Table right  # complete spans headed by their first word
    Table left  # complete spans headed by their last word
    Table right_arc  # spans under an arc from the first word to the last
    Table left_arc
    # The root's subtrees lie side by side. covered[j] is the best score of subtrees over the first j words,
    # and opened[j] that of the same up to a root child j, before its right half. add_roots fills them.
    double* covered  # n + 1 numbers
    double* opened  # room for 2 n numbers


cdef inline double span_score(const Table* table, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    return table.data[first * table.by_first + last * table.by_last]


cdef inline int best_split(
    const Table* before, const Table* after, int first, int last, int low, int high, int gap
) noexcept nogil:
    """The word in low..high that maximises before[first..word] + after[word + gap..last]."""
    cdef int word, found = low
    cdef double score, best = -INFINITY
    if high == low:
        return low
    for word in range(low, high + 1):
        score = span_score(before, first, word) + span_score(after, word + gap, last)
        found, best = word if score > best else found, max(best, score)
    return found


cdef void read_arc(const Chart* chart, int first, int last, int* heads) noexcept nogil:
    cdef int split = best_split(&chart.right, &chart.left, first, last, first, last - 1, 1)
    read_right(chart, first, split, heads)
    read_left(chart, split + 1, last, heads)


cdef void read_right(const Chart* chart, int head, int last, int* heads) noexcept nogil:
    cdef int child
    while head < last:
        child = best_split(&chart.right_arc, &chart.right, head, last, head + 1, last, 0)
        heads[child] = head
        read_arc(chart, head, child, heads)
        head = child


cdef void read_left(const Chart* chart, int first, int head, int* heads) noexcept nogil:
    cdef int child
    while first < head:
        child = best_split(&chart.left, &chart.left_arc, first, head, first, head - 1, 0)
        heads[child] = head
        read_arc(chart, child, head, heads)
        head = child


# The root's arc to a word scores `scores[word * step]`. Each best choice is noted after `opened`.
cdef void add_roots(const Chart* chart, const double* scores, Py_ssize_t step, int n, bint single_root) noexcept nogil:
    cdef double* covered = chart.covered
    cdef double* opened = chart.opened
    cdef int* start = <int*>(opened + n)
    cdef int* child = start + n
    cdef int word, other, last_start
    cdef double score
    covered[0] = 0
    for word in range(n):
        opened[word] = covered[word + 1] = -INFINITY
        last_start = 0 if single_root else word
        for other in range(last_start + 1):
            score = covered[other] + span_score(&chart.left, other, word)
            if score > opened[word]:
                opened[word], start[word] = score, other
        opened[word] += scores[word * step]
        if single_root and word < n - 1:
            continue
        for other in range(word + 1):
            score = opened[other] + span_score(&chart.right, other, word)
            if score > covered[word + 1]:
                covered[word + 1], child[word] = score, other


# Write the best tree's heads, or return False.
cdef bint read_tree(const Chart* chart, int n, int* heads) noexcept nogil:
    cdef const int* start = <int*>(chart.opened + n)
    cdef const int* child = start + n
    cdef int word, end = n - 1
    if chart.covered[n] == -INFINITY:
        return False
    while end >= 0:
        word = child[end]
        heads[word] = word
        read_right(chart, word, end, heads)
        read_left(chart, start[word], word, heads)
        end = start[word] - 1
    return True
