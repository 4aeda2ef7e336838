"""Monotone paths from corner to corner, by dynamic time warping (Sakoe and Chiba, 1978)."""


cdef void fill_table(const double* scores, Py_ssize_t n, Py_ssize_t m, double* table) noexcept nogil:
    """Cell (i, j) is at (i + 1, j + 1). Each cell waits for its left neighbour, so two rows go side by side."""
    cdef Py_ssize_t i, j
    cdef const double* line
    cdef double* above
    cdef double upper, lower, last
    fill(table, m + 1, -INFINITY)
    table[0] = 0
    for i in range(0, n, 2):
        above, line = table + i * (m + 1), scores + i * m
        upper = lower = above[m + 1] = above[2 * m + 2] = -INFINITY
        for j in range(m):
            last, upper = upper, line[j] + max(upper, max(above[j], above[j + 1]))
            lower = line[j + m * (i + 1 < n)] + max(lower, max(last, upper))
            above[m + 2 + j], above[2 * m + 3 + j] = upper, lower


cdef class AlignmentOracle(Structure):
    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        drop_padded_rows(scope, real, 1)
        drop_padded_cols(scope, real)

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width = shape.rows + shape.cols - 1
        shape.scratch = <size_t>(shape.rows + 2) * (shape.cols + 1) * sizeof(double)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef Py_ssize_t place, i = shape.rows, j = shape.cols, stride = shape.cols + 1
        cdef double* table = <double*>scratch
        cdef double diagonal, up, left
        fill_table(scores, shape.rows, shape.cols, table)
        if table[i * stride + j] == -INFINITY:
            return 0
        for place in range(shape.width):
            vertex[place] = (i - 1) * shape.cols + j - 1 if i else -1
            if i:
                diagonal, up = table[(i - 1) * stride + j - 1], table[(i - 1) * stride + j]
                left = table[i * stride + j - 1]
                i, j = i - (max(diagonal, up) >= left), j - (diagonal >= up or left > up)
        return 1

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        """Only a corner of a diagonal step can join a path."""
        cdef int place, part, before, m = shape.cols
        fill(regrets, <Py_ssize_t>shape.rows * m, INFINITY)
        for place in range(shape.width):
            part, before = vertex[place], vertex[place + 1] if place + 1 < shape.width else -1
            if part >= 0:
                regrets[part] = 0
            if before >= 0 and part - before == m + 1:
                regrets[part - 1], regrets[part - m] = -scores[part - 1], -scores[part - m]
        return 0
