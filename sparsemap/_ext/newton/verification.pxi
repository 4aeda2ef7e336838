"""Checks a finished solve whose rows have the caller's coefficients.

Newton's method stops at a small residual. That bounds the error of the marginals only if the tight rows are far from
dependent, and if no variable hides behind a tiny coefficient.
"""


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
    if on_face and finest > tolerances.HARMLESS_MOVE:
        return True
    return fabs(excess) <= max(tolerances.HARMLESS_MOVE * finest, tolerances.EXACT_ROW * size)


cdef int all_pinned(Program* program, const Face* face) except -1 nogil:
    cdef size_t size = program.matrix.count + 1
    cdef char* on_face = <char*>memset(take(&program.space.temp, size), 0, size) + 1
    cdef int row
    for row in face.matrix.tags[:face.matrix.count]:
        on_face[row] = True
    for row in range(program.matrix.count):
        if not pins_its_variables(program, row, on_face[row]):
            return 0
    return 1


cdef int residual_is_harmless(Program* program, const Face* face, double rounding, double tie) except -1 nogil:
    """Whether a short step along the face removes it. Rows that are dependent only on the face can keep some."""
    cdef Arena* arena = &program.space.temp
    cdef double* excess = doubles(arena, face.matrix.count)
    cdef double* y = doubles(arena, face.matrix.count)
    cdef double* step = face_vector(face, arena)
    cdef System system = System(face, NULL, doubles(arena, face.matrix.count), INFINITY, rounding / 10)
    cdef double distance
    cdef int i, row
    # The face leaves out what is nearly at a bound, and takes in rows that are nearly tight.
    for i in range(program.size):
        distance = distance_to_bound(program, i)
        rounding += 4 * distance if distance <= tie else 0
    for i in range(face.matrix.count):
        row, excess[i], system.damping[i] = face.matrix.tags[i], 0, 0
        if row >= 0:
            excess[i] = row_dot(&program.matrix, row, program.marginals) - program.constraints[row].bound
            rounding += 4 * fabs(excess[i]) if is_slack(program.constraints + row, excess[i]) else 0
        y[i] = excess[i]
    solve_normal(&system, program.space, y)
    multiply_normal(&system, y, step, doubles(arena, largest_hull(face)), NULL)
    for i in range(face.matrix.count):
        if fabs(excess[i] - row_dot(&face.matrix, i, step)) > rounding + tolerances.EXPLAINED_EXCESS * fabs(excess[i]):
            return 0
    return largest_size(step, face.size) <= tolerances.HARMLESS_MOVE


cdef int is_well_conditioned(Program* program, const Face* face, double residual) except -1 nogil:
    cdef const double* direction
    cdef double amplification, rounding
    cdef bint has_solvers = program.has_solvers or largest_hull(face) > 0
    cdef int row
    if residual > tolerances.HARMLESS_MOVE * program.finest and not all_pinned(program, face):
        return 0
    if face.matrix.count == 0 or (face.matrix.count == face.n_cells == 1 and face.cells.kind == FREE):
        return 1
    direction = random_direction(face, program.space, 0, &amplification)
    if amplification > tolerances.AMPLIFICATION:
        return 0
    # A row that was dropped as dependent must follow from the others.
    rounding = tolerances.EXACT_ROW * (2 * sqrt(face.size) + 0.01 * amplification)
    if has_solvers:
        rounding *= tolerances.HULL_ROUNDING
    for row in range(face.matrix.count):
        if fabs(row_dot(&face.matrix, row, direction)) > rounding:
            return 0
    # An active set's marginals have errors of their own, which make dependent rows disagree.
    rounding = 30 * max(residual, tolerances.STUCK_WEIGHTED_RESIDUAL) if has_solvers else tolerances.EXACT_ROW / 5
    if residual <= tolerances.EXACT_ROW / 5:
        return 1
    rounding *= max(program.magnitude, 1.0)
    return residual_is_harmless(program, face, rounding, tie_for(program, residual))
