"""Binary constituency trees, by the algorithm of Cocke, Kasami and Younger (CKY).

The parts are one row of spans, ordered by their last word and then by their first.
"""


cdef inline int words_of(int n_spans) noexcept nogil:
    return <int>sqrt(2.0 * n_spans)


cdef inline Py_ssize_t stride_for(Py_ssize_t n) noexcept nogil:
    """With room for the lanes past the last span, whose values are never used."""
    return (n + 7) // 4 * 4


cdef inline int part_of(Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    return last * (last + 1) // 2 + first


cdef vectorised fill_span_chart(const double* scores, Py_ssize_t n, double* chart) noexcept nogil:
    """The chart is [width, first word], as Eisner's is, so that four spans go at a time."""
    cdef Py_ssize_t width, first, split, stride = stride_for(n)
    cdef Lanes best
    cdef double* row
    for width in range(n):
        row = chart + width * stride
        for first in range(n - width):
            row[first] = scores[part_of(first, first + width)]
        fill(row + n - width, 4, 0)
    for width in range(1, n):
        row = chart + width * stride
        for first in range(0, n - width, 4):
            best = splat(-INFINITY)
            for split in range(width):
                best = larger(best, plus(
                    load(chart + split * stride + first), load(row - (split + 1) * (stride - 1) + first)
                ))
            store(row + first, plus(best, load(row + first)))


cdef int* read_spans(const double* chart, Py_ssize_t stride, int first, int width, int* vertex) noexcept nogil:
    """Write the best subtree, and return the next place."""
    cdef int split, found
    cdef double score, best
    while True:
        vertex[0], vertex, found, best = part_of(first, first + width), vertex + 1, 0, -INFINITY
        if width == 0:
            return vertex
        for split in range(width):
            score = chart[split * stride + first] + chart[(width - split - 1) * stride + first + split + 1]
            found, best = split if score > best else found, max(best, score)
        vertex = read_spans(chart, stride, first, found, vertex)
        first, width = first + found + 1, width - found - 1


cdef class SpanOracle(Structure):
    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        """A word is real if the span of that word alone is, and a span stays if both its ends are."""
        cdef const int* literals = scope.padded.literals
        cdef int first, last
        scope.shape.cols = 0
        for last in range(words_of(scope.padded.cols)):
            if real[position_of_literal(literals[part_of(last, last)])]:
                for first in range(last + 1):
                    if real[position_of_literal(literals[part_of(first, first)])]:
                        scope.kept_cols[scope.shape.cols] = part_of(first, last)
                        scope.shape.cols += 1

    cdef void measure(self, Shape* shape) noexcept nogil:
        cdef int n = words_of(shape.cols)
        shape.width, shape.scratch = 2 * n - 1, n * stride_for(n) * sizeof(double)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int n = words_of(shape.cols)
        cdef double* chart = <double*>scratch
        fill_span_chart(scores, n, chart)
        if chart[(n - 1) * stride_for(n)] == -INFINITY:
            return 0
        read_spans(chart, stride_for(n), 0, n - 1, vertex)
        return 1
