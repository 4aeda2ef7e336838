"""The sums that a factor asks for, before padding is removed."""


cdef struct Sums:
    const double* rows  # this and the next are NULL for masses of 1
    const double* cols
    const double* capacities  # NULL for none
    bint per_cell  # otherwise there is one capacity for all
    bint open_rows, open_cols  # the sums of that side may fall short
    double leeway  # numbers that are not whole may be off by this share
    bint whole  # all masses and capacities are; `read_masses` finds that out


# The arrays of parameters.
cdef enum:
    ROW_MASSES
    COL_MASSES
    CAPACITIES


cdef inline double total_of(const double* masses, Py_ssize_t n) noexcept nogil:
    cdef double mass, high = 0, low = 0
    for mass in masses[:n]:
        add_exactly(mass, &high, &low)
    return high + low


cdef inline Py_ssize_t padded_cell(const Scope* scope, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    return <Py_ssize_t>scope.kept_rows[row] * scope.padded.cols + scope.kept_cols[col]


cdef inline double capacity_of(const Sums* sums, Py_ssize_t cell) noexcept nogil:
    return INFINITY if sums.capacities == NULL else sums.capacities[sums.per_cell * cell]


cdef inline void scale_masses(double* masses, Py_ssize_t n, double ratio) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        masses[i] *= ratio


cdef bint has_whole_capacities(const Sums* sums, const Scope* scope) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double capacity
    for i in range(scope.shape.rows if sums.per_cell else 1):
        for j in range(scope.shape.cols if sums.per_cell else 1):
            capacity = capacity_of(sums, padded_cell(scope, i, j))
            if capacity != rint(capacity):
                return False
    return True


cdef bint read_masses(Sums* sums, const Scope* scope, double* rows, double* cols) noexcept nogil:
    """Those of the real rows and columns. Returns False if one is invalid, or if their totals admit no plan.

    Columns that would fall short of the rows' total, or that must meet it, are scaled to it. They are no longer open.
    """
    cdef Py_ssize_t i, n = scope.shape.rows, m = scope.shape.cols
    cdef bint valid = True, whole = True
    if sums.rows == NULL:
        fill(rows, n, 1)
        fill(cols, m, 1)
        return True
    for i in range(n):
        rows[i] = sums.rows[scope.kept_rows[i]]
        valid, whole = valid & (0 <= rows[i] <= tolerances.LARGEST_MASS), whole & (rows[i] == rint(rows[i]))
    cdef double room, total = total_of(rows, n)
    for i in range(m):
        cols[i] = sums.cols[scope.kept_cols[i]]
        if sums.open_cols:
            cols[i] = 2 * total + 1 if cols[i] > 2 * total + 1 else cols[i]  # It may be infinite.
        valid = valid & (cols[i] >= 0) & (sums.open_cols | (cols[i] <= tolerances.LARGEST_MASS))
        whole = whole & (cols[i] == rint(cols[i]) or cols[i] == 2 * total + 1)
    room = total_of(cols, m)
    cdef double leeway = tolerances.DOUBLE_ROUNDING if whole else sums.leeway
    sums.whole = whole and has_whole_capacities(sums, scope)
    sums.leeway = leeway if sums.whole else sums.leeway
    if not valid or (sums.open_cols and room > total * (1 + tolerances.DOUBLE_ROUNDING)):
        return valid
    if fabs(room - total) > leeway * max(room, total):
        return False
    if room != total:
        scale_masses(cols, m, total / room)
    sums.open_cols = False
    return True
