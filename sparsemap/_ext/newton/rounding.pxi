"""Rounds the solution of a linear program to whole numbers, where that keeps its rows."""


cdef void round_near(double* x, Py_ssize_t n, double distance) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = rint(x[i]) if fabs(x[i] - rint(x[i])) < distance else x[i]


cdef bint keep_rows(Program* program, const double* rounded) noexcept nogil:
    """Whether the rounded marginals keep all rows, exactly where they are whole.

    If not, the marginals themselves move just inside their bounds wherever that helps a broken row. Its violation may
    be too small for any solver to see, and a point that breaks it must not pass for a 0/1 assignment.
    """
    cdef const Entry* entries
    cdef const Entry* entry
    cdef double* x = program.marginals
    cdef double total
    cdef bint whole, kept = True
    cdef int i, row, length
    for row in range(program.matrix.count):
        entries, whole = program.matrix.entries + program.matrix.starts[row], True
        length = program.matrix.starts[row + 1] - program.matrix.starts[row]
        total = row_dot(&program.matrix, row, rounded)
        for entry in entries[:length]:
            whole &= rounded[entry.index] == rint(rounded[entry.index])
        if is_broken(program.constraints + row, total, 0 if whole else tolerances.TIE):
            kept = False
            for entry in entries[:length]:
                i = entry.index
                if (entry.coefficient > 0) == (total > program.constraints[row].bound):
                    x[i] = min(x[i], rounded[i] - tolerances.EXACT_ROW) if rounded[i] != lower_of(program, i) else x[i]
                elif rounded[i] != upper_of(program, i):
                    x[i] = max(x[i], rounded[i] + tolerances.EXACT_ROW)
    return kept


cdef int round_solution(Program* program) except -1 nogil:
    cdef size_t size = program.size * sizeof(double)
    cdef double* rounded = <double*>memcpy(doubles(&program.space.temp, program.size), program.marginals, size)
    cdef double distance = tolerances.NEARLY_WHOLE if program.has_coefficients else tolerances.ACCURACY
    cdef const Scope* scope
    cdef int i
    if program.n_valued or program.lower != NULL:
        distance *= min(1.0, largest_size(rounded, program.n_valued or program.size))
    round_near(rounded, program.size, distance)
    if program.lower != NULL:
        for i in range(program.size):
            if program.blocks[program.block_of[i]].kind == BOX:
                rounded[i] = clip(rounded[i], program.lower[i], program.upper[i])
    if not program.has_coefficients or keep_rows(program, rounded):
        memcpy(program.marginals, rounded, size)
        for scope in program.scopes[:program.n_scopes]:
            round_near(scope.extra_marginals, scope.extra_size, distance)
    return 0
