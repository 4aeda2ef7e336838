"""Transport plans: non-negative matrices with given row sums, and with given column sums or at most those."""


cdef class TransportOracle(Structure):
    """The arrays are float64 (items, slices, entries). `capacities` is None, or has one entry, or one for each cell.

    `pins` is None, or has the value of each cell that partial gold knows, and NaN for the others.
    """

    cdef View rows, cols, capacities, pins
    cdef readonly tuple arrays
    cdef readonly bint exact
    cdef readonly double leeway

    def __init__(self, rows, cols, capacities, pins, bint exact, double leeway):
        self.has_map, self.valued, self.solves_alone = False, True, pins is None
        self.rows, self.cols, self.capacities = view_of(rows), view_of(cols), view_of(capacities)
        self.pins, self.arrays, self.exact, self.leeway = view_of(pins), (rows, cols, capacities), exact, leeway

    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        drop_padded_rows(scope, real, 1)
        drop_padded_cols(scope, real)

    cdef inline Sums sums_of(self, const Scope* scope) noexcept nogil:
        return Sums(
            <double*>self.rows.at(scope.item, scope.slice), <double*>self.cols.at(scope.item, scope.slice),
            <double*>self.capacities.at(scope.item, scope.slice), self.capacities.length > 1, False, not self.exact,
            self.leeway, False,
        )

    cdef int solve_alone(self, Program* program, Scope* scope, Face* face, Effort* effort) except -1 nogil:
        return solve_sums(self.sums_of(scope), program, scope, face, effort)

    cdef int add_cell(self, Program* program, const Scope* scope, int i, int j, double capacity) except -1 nogil:
        cdef int literal = scope.literals[i * scope.shape.cols + j]
        cdef int cell = padded_cell(scope, i, j)
        cdef double pin = NAN if self.pins.data == NULL else (<double*>self.pins.at(scope.item, scope.slice))[cell]
        cdef double rounding = program.input.gold_rounding
        # A pin within the bounds replaces them. Any other comes second, and conflicts with them.
        if not 0 <= pin <= capacity * (1 + rounding):
            add_bounds(program, literal, 0, capacity, self.leeway, Sides(-1, parameter_of(scope, CAPACITIES, cell)))
        return 0 if isnan(pin) else add_bounds(program, literal, pin, pin, rounding, Sides(-1, -1))

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef Sums sums = self.sums_of(scope)
        cdef int i, j, parameter, n = scope.shape.rows, m = scope.shape.cols
        cdef double* rows = doubles(&program.space.item, n + m)
        cdef double* cols = rows + n
        cdef int* line = ints(&program.space.item, n)
        cdef double capacity
        cdef bint valid = read_masses(&sums, scope, rows, cols)
        cdef Rounding rounding = Rounding(0, sums.leeway)
        for i in range(n):
            for j in range(m):
                capacity = capacity_of(&sums, padded_cell(scope, i, j))
                valid &= capacity >= 0
                self.add_cell(program, scope, i, j, capacity if valid else 0)
        if not valid:
            blame(program, scope.factor)
            return 1
        for i in range(n):
            parameter = parameter_of(scope, ROW_MASSES, scope.kept_rows[i])
            add_weighted_row(
                program, scope.literals + i * m, NULL, m, rows[i], rows[i], rounding, Sides(parameter, parameter)
            )
        for j in range(m):
            for i in range(n):
                line[i] = scope.literals[i * m + j]
            parameter = parameter_of(scope, COL_MASSES, scope.kept_cols[j])
            add_weighted_row(
                program, line, NULL, n, cols[j] if self.exact else -INFINITY, cols[j], rounding,
                Sides(parameter if self.exact else -1, parameter),
            )
        return 1
