"""Linear constraints on variables in [0, 1]."""


cdef class KnapsackOracle(Structure):
    """The settings are the budget and then the costs."""

    cdef Rounding rounding

    def __init__(self, tuple rounding):
        self.has_map, self.rounding = False, Rounding(rounding[0], rounding[1])

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef const double* settings = scope.shape.settings
        add_weighted_row(program, scope.literals, settings + 1, scope.shape.cols, -INFINITY, settings[0], self.rounding)
        return 1


cdef class LinearOracle(Structure):
    """A matrix in CSR form, with int32 indices. The settings are the lower bounds and then the upper ones."""

    cdef View starts, columns, coefficients
    cdef Rounding rounding

    def __init__(self, starts, columns, coefficients, tuple rounding):
        self.has_map, self.rounding = False, Rounding(rounding[0], rounding[1])
        self.starts, self.columns, self.coefficients = view_of(starts), view_of(columns), view_of(coefficients)

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef const int* starts = <int*>self.starts.data
        cdef int i, n_rows = self.starts.length - 1
        cdef int* literals = ints(&program.space.item, self.columns.length)
        add_free(program, scope.literals, scope.shape.cols)
        for i in range(self.columns.length):
            literals[i] = scope.literals[(<int*>self.columns.data)[i]]
        for i in range(n_rows):
            add_weighted_row(
                program, literals + starts[i], <double*>self.coefficients.data + starts[i], starts[i + 1] - starts[i],
                scope.shape.settings[i], scope.shape.settings[n_rows + i], self.rounding,
            )
        return 1
