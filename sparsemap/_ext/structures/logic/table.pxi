"""A dense table of scores over the joint states of several one-hot variables."""


cdef class TableOracle(Structure):
    """The parts are the variables' states, one variable after another. The extra parts are the table's cells."""

    cdef View view
    cdef const int* sizes
    cdef int n_variables

    def __init__(self, sizes):
        self.view = view_of(sizes)
        self.sizes, self.n_variables = <int*>self.view.data, self.view.length

    def as_tables(self, int rows, int cols, extra):
        sizes = [size for size in self.sizes[:self.n_variables]]
        parts = np.indices(sizes).reshape(len(sizes), -1).T + (np.cumsum(sizes) - sizes)
        return np.zeros(1, int), parts, extra.reshape(1, -1)

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width, shape.extra_width = self.n_variables, 1

    cdef (double, int) search(self, int variable, const double* scores, const double* extra, int cell) noexcept nogil:
        """The best total and cell, given the states of the earlier variables, which `cell` encodes."""
        cdef int state, found, best_cell = 0, size = self.sizes[variable]
        cdef double total, best = -INFINITY
        for state in range(size):
            found = cell * size + state
            if variable == self.n_variables - 1:
                total = extra[found]
            else:
                total, found = self.search(variable + 1, scores + size, extra, found)
            if total + scores[state] > best:
                best, best_cell = total + scores[state], found
        return best, best_cell

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int variable, cell, start = shape.cols
        cdef double total
        total, cell = self.search(0, scores, extra, 0)
        vertex[self.n_variables] = cell
        for variable in range(self.n_variables - 1, -1, -1):
            start -= self.sizes[variable]
            vertex[variable], cell = start + cell % self.sizes[variable], cell // self.sizes[variable]
        return total > -INFINITY

    cdef bint is_padding(self, const Scope* scope) noexcept nogil:
        cdef int size, start = 0
        for size in self.sizes[:self.n_variables]:
            if all_padding(scope.literals + start, size):
                return True
            start += size
        return False

    cdef bint pads_extra(self, const Scope* scope, int part) noexcept nogil:
        cdef int variable, start = scope.shape.cols
        for variable in range(self.n_variables - 1, -1, -1):
            start -= self.sizes[variable]
            if scope.literals[start + part % self.sizes[variable]] == PADDING:
                return True
            part //= self.sizes[variable]
        return False
