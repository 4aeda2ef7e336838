"""Structures whose every part takes one label, such as a tree's arcs or spans.

A labelled part is numbered as its *plain* part times the number of labels, plus its label. The labels of one plain part
share a mass of at most 1. So a label that scores more than the temperature under the best of them stays at zero, and a
lone factor leaves it out of its program.
"""


cdef vectorised best_labels(const double* scores, Py_ssize_t count, Py_ssize_t n_labels, double* best) noexcept nogil:
    cdef Py_ssize_t plain
    for plain in range(count):
        best[plain] = largest(scores + plain * n_labels, n_labels)


cdef void attach_labels(const double* scores, int n_labels, const double* best, int* vertex, int width) noexcept nogil:
    """Give each plain part of the vertex its best label."""
    cdef int i
    for i in range(width):
        if vertex[i] >= 0:
            vertex[i] = vertex[i] * n_labels + position_of(scores + vertex[i] * n_labels, n_labels, best[vertex[i]])


cdef inline double label_regret(const double* scores, int n_labels, int part) noexcept nogil:
    return scores[part] - best_other(scores + part - part % n_labels, n_labels, part % n_labels)


# The labels that are left. A pruned scope is one row of them, and its settings point here.
cdef struct Labels:
    Scope plain  # of the structure without labels
    int count  # of its parts
    int n_labels  # before pruning
    int* starts  # of each part's labels, of which there is at least one


cdef inline const Labels* labels_of(const Shape* shape) noexcept nogil:
    return <const Labels*>shape.settings


cdef inline double floor_under(double top, double reach) noexcept nogil:
    """What lies under this is out of reach, despite rounding. Where all are forbidden, none needs to stay."""
    return INFINITY if top == -INFINITY else top - reach - FLT_EPSILON * (fabs(top) + reach)


cdef inline int list_near_top(const Vector* row, Py_ssize_t n, double reach, int first, int* kept) noexcept nogil:
    """The positions of the scores that are not out of reach, NaN included. There must be a whole vector of them."""
    cdef Py_ssize_t i, start, size = 4 if Vector is Floats else 8, lanes = sizeof(Vector) // size
    cdef Vector level = (<const Vector*>(<const char*>row + (n - lanes) * size))[0]
    cdef Bits bits
    cdef int count = 0
    for i in range(n // lanes):
        level = larger(level, row[i])
    level = splat_as(row, floor_under(lane_max(level), reach))
    for start in range(0, n, 32):
        bits = 0
        for i in range(start // lanes, min(n, start + 32) // lanes):
            bits |= lane_bits(level, row[i]) << (i * lanes - start)
        if n < start + 32:  # the last vector overlaps the one before
            bits |= lane_bits(level, (<const Vector*>(<const char*>row + (n - lanes) * size))[0]) << (
                n - start
            ) >> lanes
        bits = ~bits & ((<Bits>1 << min(n - start, 32)) - 1)
        while bits:
            kept[count], count, bits = first + start + lowest_bit(bits), count + 1, bits & (bits - 1)
    return count


cdef inline int list_labels(const Input* source, const int* literals, int n, int* kept) noexcept nogil:
    """Those that may be in use. The checks that follow must also see gold's parts, and any score that is NaN."""
    cdef Py_ssize_t i, first = literals[0]
    cdef int irregular = first < 0, count = 0
    cdef char has_gold = 0
    cdef double floor, top = -INFINITY, reach = 1 / source.coldness
    for i in range(n):
        irregular |= literals[i] - <unsigned int>(first + i)
    if irregular:
        memcpy(kept, literals, n * sizeof(int))
        return n
    if source.gold != NULL:
        for i in range(n):
            has_gold |= source.gold[first + i]
    kept[0] = first  # one always stays
    if has_gold or n < 8:
        for i in range(first, first + n):
            top = max(top, read(source.scores, i))
        floor = floor_under(top, reach + (source.margin if has_gold else 0))
        for i in range(first, first + n):
            if not read(source.scores, i) < floor or (has_gold and source.gold[i]):
                kept[count], count = i, count + 1
    elif source.scores.single:
        count = list_near_top(<const Floats*>(<float*>source.scores.data + first), n, reach, first, kept)
    else:
        count = list_near_top(<const Doubles*>(<double*>source.scores.data + first), n, reach, first, kept)
    return max(count, 1)


cdef vectorised list_all_labels(
    const Input* given, const int* literals, const Labels* labels, int* kept
) noexcept nogil:
    cdef Input source = given[0]
    cdef Py_ssize_t plain, n_labels = labels.n_labels
    labels.starts[0] = 0
    for plain in range(labels.count):
        labels.starts[plain + 1] = labels.starts[plain] + list_labels(
            &source, literals + plain * n_labels, n_labels, kept + labels.starts[plain]
        )


cdef class PrunedLabels(Structure):
    """What a labelled structure becomes once it is pruned."""

    cdef ChartOracle plain

    def __init__(self, ChartOracle plain):
        self.plain = plain

    cdef int take_over(self, Scope* scope, int n_labels, const Input* source, Arena* arena) except -1 nogil:
        cdef Labels* labels = <Labels*>take(arena, sizeof(Labels))
        cdef int* kept = ints(arena, scope.shape.rows * scope.shape.cols)
        labels.plain, labels.count = scope[0], scope.shape.rows * scope.shape.cols // n_labels
        labels.plain.structure, labels.plain.shape.cols = <void*>self.plain, scope.shape.cols // n_labels
        self.plain.measure(&labels.plain.shape)
        labels.n_labels, labels.starts = n_labels, ints(arena, labels.count + 1)
        list_all_labels(source, scope.literals, labels, kept)
        scope.structure, scope.literals, scope.shape = <void*>self, kept, labels.plain.shape
        scope.shape.rows, scope.shape.cols, scope.shape.settings = 1, labels.starts[labels.count], <double*>labels
        scope.shape.scratch += labels.count * sizeof(double)
        return 0

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef const Labels* labels = labels_of(shape)
        cdef const int* starts = labels.starts
        cdef double* best = <double*>scratch
        cdef int i, plain, first
        for plain in range(labels.count):
            best[plain] = largest(scores + starts[plain], starts[plain + 1] - starts[plain])
        if not self.plain.best(&labels.plain.shape, best, extra, vertex, best + labels.count):
            return 0
        for i in range(shape.width):
            plain = vertex[i]
            first = starts[plain]
            vertex[i] = first + position_of(scores + first, starts[plain + 1] - first, best[plain])
        return 1

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef Block* block = add_solver_block(program, scope)
        block.projector = scope.projector = new_eliminator(scope, program.space, program.weights + block.start)
        return 1
