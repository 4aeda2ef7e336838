"""Checks a solution against the rows."""

# Checks on a finished solve whose rows have the caller's coefficients.
#
# Newton's method stops at a small residual. That bounds the error of the marginals only if the tight rows are far
# from dependent, and if no variable hides behind a tiny coefficient.


cdef double ERROR = 1e-7  # the most that a residual may move a marginal
cdef double AMPLIFICATION = 1e5  # past this, the normal equations take independent rows for dependent ones
cdef double HULL_ROUNDING = 300  # how much more a face of vertices has, through its Gram matrix
cdef double EXACT = 1e-13  # the relative residual of a row that holds to rounding


cdef bint pins_its_variables(const Program* program, int row, bint on_face) noexcept nogil:
    """Whether the row holds so well that even its smallest coefficient could not hide an error."""
    cdef const Constraint* constraint = program.constraints + row
    cdef const Entry* entry
    cdef double excess = row_dot(&program.matrix, row, program.marginals) - constraint.bound, finest = 1, size = 0
    if is_slack(constraint, excess):
        return True
    for entry in program.matrix.entries[program.matrix.starts[row]:program.matrix.starts[row + 1]]:
        finest = min(finest, fabs(entry.coefficient))
        size += fabs(entry.coefficient * program.marginals[entry.index])
    return (on_face and finest > ERROR) or fabs(excess) <= max(ERROR * finest, EXACT * size)


cdef int all_pinned(Program* program, const Face* face) except -1 nogil:
    cdef char* on_face = <char*>memset(take(&program.space.temp, program.matrix.count + 1), 0, program.matrix.count + 1) + 1
    cdef int row
    for row in face.matrix.tags[:face.matrix.count]:
        on_face[row] = True
    for row in range(program.matrix.count):
        if not pins_its_variables(program, row, on_face[row]):
            return 0
    return 1


cdef int residual_is_harmless(Program* program, const Face* face, double rounding, double tie) except -1 nogil:
    """Whether a short step along the face removes it. SparseMatrix that are dependent only on the face can keep some."""
    cdef Arena* arena = &program.space.temp
    cdef double* excess = doubles(arena, face.matrix.count)
    cdef double* y = doubles(arena, face.matrix.count)
    cdef double* step = face_vector(face, arena)
    cdef System system = System(face, NULL, doubles(arena, face.matrix.count), INFINITY, rounding / 10)
    cdef double marginal
    cdef int i, row
    # The face leaves out what is nearly at a bound, and takes in rows that are nearly tight.
    for marginal in program.marginals[:program.size]:
        rounding += 4 * fabs(marginal - rint(marginal)) if fabs(marginal - rint(marginal)) <= tie else 0
    for i in range(face.matrix.count):
        row, excess[i], system.damping[i] = face.matrix.tags[i], 0, 0
        if row >= 0:
            excess[i] = row_dot(&program.matrix, row, program.marginals) - program.constraints[row].bound
            rounding += 4 * fabs(excess[i]) if is_slack(program.constraints + row, excess[i]) else 0
        y[i] = excess[i]
    solve_normal(&system, program.space, y)
    multiply_normal(&system, y, step, doubles(arena, largest_hull(face)), NULL)
    for i in range(face.matrix.count):
        if fabs(excess[i] - row_dot(&face.matrix, i, step)) > rounding + 1e-3 * fabs(excess[i]):
            return 0
    return largest_size(step, face.size) <= ERROR


cdef int is_well_conditioned(Program* program, const Face* face, double residual) except -1 nogil:
    cdef const double* direction
    cdef double amplification, rounding
    cdef bint has_solvers = program.blocks.kind == SOLVER or largest_hull(face) > 0
    cdef int row
    if residual > ERROR * program.finest and not all_pinned(program, face):
        return 0
    if face.matrix.count == 0 or (face.matrix.count == face.n_cells == 1 and face.cells.kind == FREE):
        return 1
    direction = random_direction(face, program.space, 0, &amplification)
    if amplification > AMPLIFICATION:
        return 0
    # A row that was dropped as dependent must follow from the others.
    rounding = EXACT * (2 * sqrt(face.size) + 0.01 * amplification) * (HULL_ROUNDING if has_solvers else 1)
    for row in range(face.matrix.count):
        if fabs(row_dot(&face.matrix, row, direction)) > rounding:
            return 0
    # An active set's marginals have errors of their own, which make dependent rows disagree.
    rounding = 30 * max(residual, 1e-11) if has_solvers else EXACT / 5
    return residual <= EXACT / 5 or residual_is_harmless(program, face, rounding, tie_for(program, residual))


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
        length, total = program.matrix.starts[row + 1] - program.matrix.starts[row], row_dot(&program.matrix, row, rounded)
        for entry in entries[:length]:
            whole &= rounded[entry.index] == rint(rounded[entry.index])
        if is_broken(program.constraints + row, total, 0 if whole else 1e-9):
            kept = False
            for entry in entries[:length]:
                i = entry.index
                if (entry.coefficient > 0) == (total > program.constraints[row].bound):
                    x[i] = min(x[i], rounded[i] - EXACT) if rounded[i] != 0 else x[i]
                elif rounded[i] != 1:
                    x[i] = max(x[i], rounded[i] + EXACT)
    return kept


cdef int round_solution(Program* program) except -1 nogil:
    cdef size_t size = program.size * sizeof(double)
    cdef double* rounded = <double*>memcpy(doubles(&program.space.temp, program.size), program.marginals, size)
    cdef double distance = 1e-8 if program.has_coefficients else 1e-6
    cdef const Scope* scope
    if program.n_valued:
        distance *= min(1.0, largest_size(rounded, program.n_valued))
    round_near(rounded, program.size, distance)
    if not program.has_coefficients or keep_rows(program, rounded):
        memcpy(program.marginals, rounded, size)
        for scope in program.scopes[:program.n_scopes]:
            round_near(scope.extra_marginals, scope.extra_size, distance)
    return 0
