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
    int* starts  # of each one's labels, of which there is at least one


cdef inline const Labels* labels_of(const Shape* shape) noexcept nogil:
    return <const Labels*>shape.settings


cdef inline int list_labels(
    const Input* source, const int* literals, int n_labels, double* scores, int* kept
) noexcept nogil:
    """Those that may be in use. The checks that follow must also see gold's parts, and any score that is NaN."""
    cdef Py_ssize_t i, first = literals[0]
    cdef int irregular = first < 0, unusual = 0, count
    cdef double top
    for i in range(n_labels):
        irregular |= literals[i] - <unsigned int>(first + i)
    if irregular:
        memcpy(kept, literals, n_labels * sizeof(int))
        return n_labels
    for i in range(n_labels):
        scores[i] = input_score(source, first + i)
        unusual |= not scores[i] < INFINITY
    top = largest(scores, n_labels)
    if source.gold != NULL:
        for i in range(n_labels):
            unusual |= source.gold[first + i]
    if unusual:
        for i in range(n_labels):
            if not scores[i] < INFINITY or (source.gold != NULL and source.gold[first + i]):
                scores[i] = INFINITY
    top = top if fabs(top) < INFINITY else 0
    kept[0] = 0  # where all are forbidden, one stays
    count = max(list_above(scores, 0, n_labels, top - 1 - tolerances.SUM_ROUNDING * fabs(top), kept), 1)
    for i in range(count):
        kept[i] += first
    return count


cdef vectorised list_all_labels(
    const Input* given, const int* literals, int n_labels, const Labels* labels, double* spare, int* kept
) noexcept nogil:
    cdef Input source = given[0]
    cdef Py_ssize_t plain
    labels.starts[0] = 0
    for plain in range(labels.count):
        labels.starts[plain + 1] = labels.starts[plain] + list_labels(
            &source, literals + plain * n_labels, n_labels, spare, kept + labels.starts[plain]
        )


cdef class PrunedLabels(Structure):
    """What a labelled structure becomes once it is pruned."""

    cdef Structure plain

    def __init__(self, Structure plain):
        self.plain = plain

    cdef int take_over(self, Scope* scope, int n_labels, const Input* source, Arena* arena) except -1 nogil:
        cdef Labels* labels = <Labels*>take(arena, sizeof(Labels))
        cdef int* kept = ints(arena, scope.shape.rows * scope.shape.cols)
        labels.plain, labels.count = scope[0], scope.shape.rows * scope.shape.cols // n_labels
        labels.plain.structure, labels.plain.shape.cols = <void*>self.plain, scope.shape.cols // n_labels
        self.plain.measure(&labels.plain.shape)
        labels.starts = ints(arena, labels.count + 1)
        list_all_labels(source, scope.literals, n_labels, labels, doubles(arena, n_labels), kept)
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
