"""Notes in a finished face how the solution depends on the program's parameters."""


cdef inline bint is_equality(const Constraint* constraint) noexcept nogil:
    return constraint.lowest == -INFINITY and constraint.highest == INFINITY


cdef int least_multipliers(Program* program, double* slopes) except -1 nogil:
    """Equations that add up to nothing leave their multipliers open. Choose the least slopes, one for each tracked row.

    Rows that are redundant only on the face stay as the solver left them, since the least might not be a subgradient.
    """
    cdef Arena* arena = &program.space.item
    cdef int* rows = ints(arena, program.matrix.count)
    cdef int* slots = ints(arena, program.size)
    cdef const Tracked* tracked
    cdef Face whole
    cdef int i, rank
    open_face(&whole, arena, program.size, 1)
    for i in range(program.size):
        slots[i] = add_variable(&whole, 1, -1)
    close_cell(&whole, FREE, 0)
    for rank in range(program.matrix.count):
        i = row_in_order(program, rank)
        rows[i] = whole.matrix.count if is_equality(program.constraints + i) else -1
        if rows[i] >= 0:
            add_row_face(program, i, &whole, slots)
    for tracked in program.tracked[:program.n_tracked]:
        depend_on_bound(&whole, -1, -1 if tracked.row < 0 else rows[tracked.row], tracked.scale, 0)
    note_order(program, &whole)
    factorise_face(&whole, program.space)
    if find_redundancies(&whole, program.space):
        drop_redundancies(&whole, slopes)
    return 0


cdef int add_bound_dependences(Program* program, Face* face) except -1 nogil:
    cdef int* rows = ints(&program.space.temp, program.matrix.count + 1) + 1
    cdef double* slopes = doubles(&program.space.temp, program.n_tracked)
    cdef const Constraint* constraint
    cdef const Tracked* tracked
    cdef int k, parameter, opposite, equations = 0
    cdef bint above
    memset(rows, -1, program.matrix.count * sizeof(int))
    for k in range(face.matrix.count):
        rows[face.matrix.tags[k]] = k
    for k in range(program.n_tracked):
        tracked, slopes[k] = program.tracked + k, 0
        if tracked.row >= 0:
            slopes[k] = tracked.scale * program.constraints[tracked.row].multiplier
            equations += is_equality(program.constraints + tracked.row)
    if equations > 1:
        least_multipliers(program, slopes)
    for k in range(program.n_tracked):
        tracked = program.tracked + k
        if tracked.row < 0:
            continue
        # Of two equal bounds, the one that holds the solution back gets the derivative.
        constraint = program.constraints + tracked.row
        above = slopes[k] * tracked.scale >= 0 if is_equality(constraint) else constraint.highest > 0
        parameter, opposite = tracked.sides.upper, tracked.sides.lower
        if not above:
            parameter, opposite = opposite, parameter
        opposite = opposite if is_equality(constraint) else -1
        add_dependence(face, Dependence(parameter, opposite, rows[tracked.row], -1, True, tracked.scale, slopes[k]))
    return 0


cdef int add_part_dependences(const Program* program, Face* face, const int* slots) except -1 nogil:
    cdef const TrackedPart* part
    cdef double value
    cdef int slot
    for part in program.tracked_parts[:program.n_tracked_parts]:
        slot, value = slots[program.homes[position_of_literal(part.literal)]], literal_value(program, part.literal)
        if slot >= 0 or value != 0:
            add_dependence(face, Dependence(part.parameter, -1, -1, slot, False, 1 if part.literal >= 0 else -1, value))
    return 0
