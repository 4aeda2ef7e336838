"""Turns a constraint on literals into rows on the program's variables."""


cdef int close_constraint(Program* program, double bound, double lowest, double highest, double leeway) except -1 nogil:
    program.constraints = <Constraint*>with_room(
        program, program.constraints, program.matrix.count, &program.constraint_room, sizeof(Constraint)
    )
    program.constraints[program.matrix.count] = Constraint(bound, lowest, highest, leeway, 0, 0)
    program.row_order = NULL
    return close_row(&program.matrix, program.factor)


# The open row, in terms of variables.
cdef struct Draft:
    double lower, upper
    double least, most  # of its sum within the variables' bounds
    double leeway
    bint real  # it is not all padding


cdef inline int draft_row(
    Program* program, const int* literals, const double* coefficients, int n, Draft* draft
) except -1 nogil:
    cdef int i, variable
    cdef double coefficient, constant = 0, least = 0, most = 0
    cdef bint real = n == 0
    cdef Entry* entry
    cdef const int* homes = program.homes
    cdef const double* scores = program.scores
    reserve(&program.matrix, n)
    entry = program.matrix.entries + program.matrix.size
    for i in range(n):
        if literals[i] == PADDING:
            continue
        real, variable = True, homes[position_of_literal(literals[i])]
        if variable < 0:
            variable = home_of(program, literals[i])
        coefficient = 1 if coefficients == NULL else coefficients[i]
        if literals[i] < 0:
            constant += coefficient
            coefficient = -coefficient
        if coefficient != 0 and scores[variable] != -INFINITY:
            entry[0] = Entry(variable, coefficient)
            entry += 1
            if program.lower == NULL:
                least += min(coefficient, 0.0)
                most += max(coefficient, 0.0)
            else:
                least += coefficient * (program.lower if coefficient > 0 else program.upper)[variable]
                most += coefficient * (program.upper if coefficient > 0 else program.lower)[variable]
            if variable < program.n_valued and program.blocks[program.block_of[variable]].kind == SOLVER:
                least, most = -INFINITY, INFINITY
    program.matrix.size = entry - program.matrix.entries
    draft[0] = Draft(draft.lower - constant, draft.upper - constant, least, most, draft.leeway, real)
    return 0


cdef inline int close_draft(Program* program, const Draft* draft, double penalty) except -1 nogil:
    cdef int start = program.matrix.starts[program.matrix.count], length = program.matrix.size - start
    cdef double lower = min(draft.lower, draft.most), upper = max(draft.upper, draft.least)
    cdef bint below, above
    if draft.real and penalty == INFINITY and max(draft.least - draft.upper, draft.lower - draft.most) > draft.leeway:
        blame(program, program.factor)
    if draft.real and (draft.lower == INFINITY or draft.upper == -INFINITY):
        blame(program, program.factor)
    if penalty < INFINITY:
        lower, upper = draft.lower, draft.upper
    # A side that the variables' bounds imply is left out.
    below, above = draft.real and length and lower > draft.least, draft.real and length and upper < draft.most
    if not (below or above):
        program.matrix.size = start
        return 0
    if lower == upper:
        return close_constraint(program, upper, -penalty, penalty, draft.leeway)
    if above:
        close_constraint(program, upper, 0, penalty, draft.leeway)
    if above and below:
        reserve(&program.matrix, length)
        memcpy(program.matrix.entries + program.matrix.size, program.matrix.entries + start, length * sizeof(Entry))
        program.matrix.size += length
    if below:
        close_constraint(program, lower, -penalty, 0, draft.leeway)
    return 0


cdef int add_row(
    Program* program, const int* literals, const double* signs, int n, double lower, double upper, double penalty
) except -1 nogil:
    cdef Draft draft = Draft(lower, upper, 0, 0, 0, False)
    draft_row(program, literals, signs, n, &draft)
    return close_draft(program, &draft, penalty)


cdef inline double inexact_size(double number) noexcept nogil:
    cdef double size = min(fabs(number), 2.0 ** 52)  # all larger numbers are whole
    return size if size != <double><long long>size else 0


cdef double inexact_bounds(const Program* program, int start) noexcept nogil:
    """How much the open row's terms can add up to, in size, at those bounds of its variables that are not whole."""
    cdef const Entry* entry
    cdef double size, total = 0
    for entry in program.matrix.entries[start:program.matrix.size]:
        size = max(inexact_size(program.lower[entry.index]), inexact_size(program.upper[entry.index]))
        total += fabs(entry.coefficient) * size
    return total


cdef int add_weighted_row(
    Program* program, const int* literals, const double* coefficients, int n, double lower, double upper,
    Rounding rounding, Sides sides,
) except -1 nogil:
    cdef double size, terms, inexact = 0, largest = 0, smallest = INFINITY
    cdef Draft draft = Draft(lower, upper, 0, 0, 0, False)
    cdef int row, exponent, start = program.matrix.size, count = program.matrix.count
    cdef Entry* entry
    draft_row(program, literals, coefficients, n, &draft)
    for entry in program.matrix.entries[start:program.matrix.size]:
        size = fabs(entry.coefficient)
        largest, smallest, inexact = max(largest, size), min(smallest, size), inexact + inexact_size(size)
    # Where the row is tight, the sizes of its terms add up to at most this. A bound out of reach is never tight.
    terms = max(upper if draft.upper <= draft.most else 0, -lower if draft.lower >= draft.least else 0, lower, -upper)
    terms = max(0.0, terms + 2 * max(0.0, min(draft.most, -draft.least)))
    size = min(max(inexact_size(lower), inexact_size(upper)), terms)
    draft.leeway = rounding.bounds * size + rounding.coefficients * min(inexact, terms)
    if program.lower != NULL:
        draft.leeway += program.bound_rounding * min(inexact_bounds(program, start), terms)
    # A power of two keeps sums of whole numbers exact.
    size = frexp(largest, &exponent)
    size = ldexp(1, min(1000, (size == 0.5) - exponent))
    if size != 1:
        for entry in program.matrix.entries[start:program.matrix.size]:
            entry.coefficient *= size
    draft = Draft(
        size * draft.lower, size * draft.upper, size * draft.least, size * draft.most, size * draft.leeway, draft.real
    )
    if program.input.lenient and draft.leeway > tolerances.RESOLVED_BOUND:
        draft.lower, draft.upper = draft.lower - draft.leeway, draft.upper + draft.leeway
        draft.leeway = tolerances.RESOLVED_BOUND
    close_draft(program, &draft, INFINITY)
    if program.matrix.count > count:
        program.has_coefficients, program.finest = True, min(program.finest, size * smallest)
    for row in range(count, program.matrix.count):
        track(program, row, -1, sides, size)
    return 0
