"""Constraints on how many variables are on."""


cdef inline int bound(const Shape* shape, int which) noexcept nogil:
    """The lower (0) or upper (1) bound, cut down to what fits an int without changing its effect."""
    return <int>min(shape.settings[which], <double>(shape.cols + 1 - which))


cdef void bound_count_regrets(
    const double* scores, int n, int lower, const int* chosen, int width, double* regrets
) noexcept nogil:
    cdef int i, count = 0
    cdef double substitute = -INFINITY
    for i in range(n):
        regrets[i] = -scores[i]
    for i in chosen[:width]:
        if i >= 0:
            regrets[i], count = INFINITY, count + 1
    for i in range(n):
        substitute = max(substitute, -regrets[i])
    substitute = max(substitute, 0.0) if count > lower else substitute
    for i in chosen[:width]:
        if i >= 0:
            regrets[i] = scores[i] - substitute


cdef class CountOracle(Structure):
    """The settings are the least and the most variables that may be on."""

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width, shape.scratch = bound(shape, 1), shape.cols * sizeof(double)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        return choose(scores, shape.cols, bound(shape, 0), shape.width, vertex, <double*>scratch)

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        bound_count_regrets(scores, shape.cols, bound(shape, 0), vertex, shape.width, regrets)
        return 0

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        add_count(program, scope.literals, scope.shape.cols, bound(&scope.shape, 0), scope.shape.width)
        return 1
