"""The best labelled segmentation, by the semi-Markov form of Viterbi's algorithm (Sarawagi and Cohen, 2004).

Row i holds the segments that start at position i, as [width - 1, label]. A *boundary* b lies before position b, so
they run from 0 to n. The extra scores are [previous, next] transitions, or there are none.
"""


cdef struct Trellis:
    Py_ssize_t n, widths, k
    const double* scores
    const double* transitions  # may be NULL
    # Both are [boundary, label]: the best score of all before the boundary, given the label of the segment that ends
    # there, or of the one that starts there. The second includes the transition.
    double* ended
    double* opened


cdef inline size_t trellis_scratch(size_t n, size_t k) noexcept nogil:
    return 2 * (n + 1) * k * sizeof(double)


cdef inline Trellis trellis_in(
    const Shape* shape, int k, const double* scores, const double* transitions, void* scratch
) noexcept nogil:
    cdef Py_ssize_t n = shape.rows
    return Trellis(n, shape.cols // k, k, scores, transitions, <double*>scratch, <double*>scratch + (n + 1) * k)


cdef inline void cross_boundary(const double* source, const double* matrix, Py_ssize_t k, double* out) noexcept nogil:
    if matrix == NULL:
        fill(out, k, largest(source, k))
    else:
        max_plus(source, matrix, k, NULL, out)


cdef inline void best_over_widths(
    const double* table, Py_ssize_t table_step, const double* scores, Py_ssize_t score_step, Py_ssize_t count,
    Py_ssize_t k, double* out,
) noexcept nogil:
    """For each label, the maximum of table + scores over `count` steps. The last vector may overlap the one before."""
    cdef Py_ssize_t block, label, width
    cdef Lanes best
    if k < 4:
        fill(out, k, -INFINITY)
        for width in range(count):
            for label in range(k):
                out[label] = max(out[label], table[width * table_step + label] + scores[width * score_step + label])
        return
    for block in range(0, k, 4):
        label, best = min(block, k - 4), splat(-INFINITY)
        for width in range(count):
            best = larger(
                best, plus(load(table + width * table_step + label), load(scores + width * score_step + label))
            )
        store(out + label, best)


cdef inline void end_segments(const Trellis* self, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t k = self.k, cols = self.widths * k, count = min(b, self.widths)
    cdef const double* last_row = self.scores + (b - 1) * cols
    best_over_widths(self.opened + (b - 1) * k, -k, last_row, k - cols, count, k, self.ended + b * k)


cdef vectorised fill_trellis(const Trellis* self) noexcept nogil:
    cdef Py_ssize_t b, k = self.k
    fill(self.opened, k, 0)
    for b in range(1, self.n + 1):
        end_segments(self, b)
        if b < self.n:
            cross_boundary(self.ended + b * k, self.transitions, k, self.opened + b * k)


cdef vectorised fill_futures(const Trellis* self) noexcept nogil:
    """As `fill_trellis`, for the best score of all after each boundary. The transitions must be transposed."""
    cdef Py_ssize_t b, k = self.k
    fill(self.ended + self.n * k, k, 0)
    for b in range(self.n - 1, -1, -1):
        best_over_widths(
            self.ended + (b + 1) * k, k, self.scores + b * self.widths * k, k, min(self.n - b, self.widths), k,
            self.opened + b * k,
        )
        if b > 0:
            cross_boundary(self.opened + b * k, self.transitions, k, self.ended + b * k)


cdef int find_futures(const Trellis* past, Trellis* future, Arena* arena) except -1 nogil:
    cdef Py_ssize_t i, j, k = past.k
    cdef double* transposed = NULL
    if past.transitions != NULL:
        transposed = doubles(arena, k * k)
        for i in range(k):
            for j in range(k):
                transposed[j * k + i] = past.transitions[i * k + j]
    future[0] = past[0]
    future.transitions = transposed
    future.ended, future.opened = doubles(arena, (past.n + 1) * k), doubles(arena, (past.n + 1) * k)
    fill_futures(future)
    return 0


cdef inline double best_total(const Trellis* self) noexcept nogil:
    return largest(self.ended + self.n * self.k, self.k)


cdef void read_segments(const Trellis* self, int* segments, int* steps) noexcept nogil:
    """Write each segment, and the transition into it if there are any, to the place of its first position."""
    cdef Py_ssize_t first, found, b = self.n, k = self.k, cols = self.widths * k
    cdef int previous, label = position_of(self.ended + b * k, k, best_total(self))
    cdef double score, best
    while True:
        found, best = b - 1, -INFINITY
        for first in range(b - 1, max(b - self.widths, 0) - 1, -1):
            score = self.opened[first * k + label] + self.scores[first * cols + (b - first - 1) * k + label]
            found, best = first if score > best else found, max(best, score)
        segments[found], b = found * cols + (b - found - 1) * k + label, found
        if b == 0:
            return
        if self.transitions == NULL:
            label = position_of(self.ended + b * k, k, self.opened[b * k])
        else:
            previous = best_previous(self.ended + b * k, self.transitions, k, label)
            steps[b - 1], label = previous * k + label, previous
