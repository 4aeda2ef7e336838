"""Labelled segments that cover a sequence. The layout of their scores is in semi_markov.pxi."""


cdef bint has_real_part(const Scope* scope, int row, const char* real) noexcept nogil:
    cdef int literal
    for literal in (scope.padded.literals + <Py_ssize_t>row * scope.padded.cols)[:scope.padded.cols]:
        if real[position_of_literal(literal)]:
            return True
    return False


cdef class SegmentsOracle(Structure):
    cdef int n_labels
    cdef bint has_transitions

    def __init__(self, int n_labels, bint has_transitions):
        self.n_labels, self.has_transitions = n_labels, has_transitions

    cdef inline Trellis trellis(
        self, const Shape* shape, const double* scores, const double* extra, void* scratch
    ) noexcept nogil:
        return trellis_in(shape, self.n_labels, scores, extra if self.has_transitions else NULL, scratch)

    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        """Only positions at the two ends go, since a gap would change what a width means."""
        cdef int first = 0, end = scope.shape.rows
        while end and not has_real_part(scope, scope.kept_rows[end - 1], real):
            end -= 1
        while first < end and not has_real_part(scope, scope.kept_rows[first], real):
            first += 1
        scope.kept_rows, scope.shape.rows = scope.kept_rows + first, end - first

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width, shape.extra_width = shape.rows, shape.rows - 1 if self.has_transitions else 0
        shape.scratch = trellis_scratch(shape.rows, self.n_labels)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef Trellis trellis = self.trellis(shape, scores, extra, scratch)
        fill_trellis(&trellis)
        if best_total(&trellis) == -INFINITY:
            return 0
        memset(vertex, -1, (shape.width + shape.extra_width) * sizeof(int))
        read_segments(&trellis, vertex, vertex + shape.width)
        return 1

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        """A segmentation that lacks a segment covers its first position by another. None has room for one more."""
        cdef Trellis future, past = self.trellis(shape, scores, extra, scratch)
        cdef double* rivals = doubles(arena, past.n)
        cdef Py_ssize_t first, width, label, part, k = past.k
        cdef double best
        find_futures(&past, &future, arena)
        fill(rivals, past.n, -INFINITY)
        for first in range(past.n):
            best = -INFINITY
            for width in range(min(past.widths, past.n - first), 0, -1):
                for label in range(k):
                    part = first * shape.cols + (width - 1) * k + label
                    if part != vertex[first]:
                        best = max(
                            best,
                            past.opened[first * k + label] + scores[part] + future.ended[(first + width) * k + label],
                        )
                rivals[first + width - 1] = max(rivals[first + width - 1], best)
        fill(regrets, past.n * shape.cols, INFINITY)
        for first in range(past.n):
            if vertex[first] >= 0:
                regrets[vertex[first]] = best_total(&past) - rivals[first]
        return 0

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef void* scratch = take(&program.space.item, scope.shape.scratch)
        cdef Trellis trellis = self.trellis(&scope.shape, NULL, scope.extra, scratch)
        return describe_flow(program, scope, new_segment_network(trellis, &program.space.item))
