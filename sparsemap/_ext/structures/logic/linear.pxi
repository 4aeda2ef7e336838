"""Linear constraints on bounded variables."""


# The arrays of parameters.
cdef enum:
    MATRIX
    ROW_LOWER
    ROW_UPPER
    VARIABLE_LOWER
    VARIABLE_UPPER


cdef class LinearOracle(Structure):
    """Every array is (items, slices, numbers), where the first two axes may have length 1.

    `matrix` is in CSR form: int32 starts and columns, and float64 entries. `sides` holds the rows' lower and upper
    bounds, and `bounds` is None or the variables'. `pins` is None, or the variables' values, with NaN for free ones.
    `rounding` has the relative errors of the entries, the sides and the bounds.
    """

    cdef View starts, columns, entries, row_lower, row_upper, lower, upper, pins
    cdef Rounding rounding
    cdef double bound_rounding

    def __init__(self, tuple matrix, tuple sides, tuple bounds, pins, tuple rounding):
        self.has_map, self.ranged = False, bounds is not None
        self.rounding, self.bound_rounding = Rounding(rounding[0], rounding[1]), rounding[2]
        self.starts, self.columns, self.entries = view_of(matrix[0]), view_of(matrix[1]), view_of(matrix[2])
        self.row_lower, self.row_upper, self.pins = view_of(sides[0]), view_of(sides[1]), view_of(pins)
        self.lower, self.upper = view_of(bounds and bounds[0]), view_of(bounds and bounds[1])

    cdef int add_variable(self, Program* program, const Scope* scope, int j) except -1 nogil:
        cdef int literal = scope.literals[j]
        cdef double lower = 0, upper = 1, pin = NAN if self.pins.data == NULL else numbers_of(self.pins, scope)[j]
        cdef double rounding = program.input.gold_rounding, error = rounding * fabs(pin) + tolerances.NEARLY_WHOLE
        cdef Sides sides = Sides(parameter_of(scope, VARIABLE_LOWER, j), parameter_of(scope, VARIABLE_UPPER, j))
        if self.ranged:
            lower, upper = numbers_of(self.lower, scope)[j], numbers_of(self.upper, scope)[j]
        # A pin within the bounds replaces them. Any other comes second, and conflicts with them if they apply.
        if not lower - error <= pin <= upper + error:
            if self.ranged:
                add_bounds(program, literal, lower, upper, self.bound_rounding, sides)
            else:
                add_free(program, &literal, 1)
        return 0 if isnan(pin) else add_bounds(program, literal, pin, pin, rounding, Sides(-1, -1))

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef const int* starts = <int*>self.starts.at(scope.item, scope.slice)
        cdef const int* columns = <int*>self.columns.at(scope.item, scope.slice)
        cdef const double* entries = numbers_of(self.entries, scope)
        cdef int i, n_rows = self.starts.length - 1
        cdef int* literals = ints(&program.space.item, starts[n_rows])
        if self.ranged or self.pins.data != NULL:
            for i in range(scope.shape.cols):
                self.add_variable(program, scope, i)
        else:
            add_free(program, scope.literals, scope.shape.cols)
        track_parts(program, scope.literals, scope.shape.cols, parameter_of(scope, MATRIX, 0))
        for i in range(starts[n_rows]):
            literals[i] = scope.literals[columns[i]]
        for i in range(n_rows):
            add_weighted_row(
                program, literals + starts[i], entries + starts[i], starts[i + 1] - starts[i],
                numbers_of(self.row_lower, scope)[i], numbers_of(self.row_upper, scope)[i], self.rounding,
                Sides(parameter_of(scope, ROW_LOWER, i), parameter_of(scope, ROW_UPPER, i)),
            )
        return 1


cdef inline const double* numbers_of(View view, const Scope* scope) noexcept nogil:
    return <double*>view.at(scope.item, scope.slice)
