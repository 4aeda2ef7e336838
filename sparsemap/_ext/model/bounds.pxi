"""Gives variables bounds of their own, and keeps track of the bounds and parts that have parameters."""


cdef int track(Program* program, int row, int variable, Sides sides, double scale) except -1 nogil:
    cdef Tracked tracked
    tracked.row, tracked.variable, tracked.sides, tracked.scale = row, variable, sides, scale
    if sides.lower >= 0 or sides.upper >= 0:
        program.tracked = <Tracked*>with_room(
            program, program.tracked, program.n_tracked, &program.tracked_room, sizeof(Tracked)
        )
        program.tracked[program.n_tracked] = tracked
        program.n_tracked += 1
    return 0


cdef int track_parts(Program* program, const int* literals, int n, int first) except -1 nogil:
    cdef int i
    if first < 0:
        return 0
    for i in range(n):
        if literals[i] != PADDING:
            program.tracked_parts = <TrackedPart*>with_room(
                program, program.tracked_parts, program.n_tracked_parts, &program.tracked_part_room, sizeof(TrackedPart)
            )
            program.tracked_parts[program.n_tracked_parts] = TrackedPart(literals[i], first + i)
            program.n_tracked_parts += 1
    return 0


cdef int open_bounds(Program* program) except -1 nogil:
    if program.lower == NULL:
        program.lower = doubles(&program.space.item, program.room)
        program.upper = doubles(&program.space.item, program.room)
        fill(program.lower, program.room, 0)
        fill(program.upper, program.room, 1)
    return 0


cdef int add_bounds(
    Program* program, int literal, double lower, double upper, double rounding, Sides sides
) except -1 nogil:
    if literal == PADDING:
        return 0
    open_bounds(program)
    # Once a factor has a variable, the bounds of others are rows. Each then answers for its own, in gold and in errors.
    if program.homes[position_of_literal(literal)] >= 0:
        return add_weighted_row(program, &literal, NULL, 1, lower, upper, Rounding(0, rounding), sides)
    cdef int variable = home_of(program, literal)
    program.bound_rounding = max(program.bound_rounding, rounding)
    if literal < 0:
        lower, upper, sides = 1 - upper, 1 - lower, Sides(sides.upper, sides.lower)
    if lower > upper or (program.scores[variable] == -INFINITY and not lower <= 0 <= upper):
        blame(program, program.factor)
    if program.scores[variable] == -INFINITY:
        lower = upper = 0
    else:
        track(program, -1, variable, sides, -1 if literal < 0 else 1)
    program.lower[variable], program.upper[variable] = lower, upper
    return 0


cdef int release_tracked_bounds(Program* program, double tie) except -1 nogil:
    cdef Tracked* tracked
    cdef double marginal, multiplier
    cdef bint below, above
    cdef int variable
    program.factor = -1
    for tracked in program.tracked[:program.n_tracked]:
        if tracked.row >= 0:
            continue
        variable, marginal = tracked.variable, program.marginals[tracked.variable]
        below, above = marginal <= program.lower[variable] + tie, marginal >= program.upper[variable] - tie
        if not ((below and tracked.sides.lower >= 0) or (above and tracked.sides.upper >= 0)):
            continue
        tracked.row, multiplier = program.matrix.count, program.scores[variable] - program.weights[variable] * marginal
        reserve(&program.matrix, 1)
        append(&program.matrix, variable, 1)
        close_constraint(program, marginal, -INFINITY if below else 0, INFINITY if above else 0, 0)
        program.constraints[tracked.row].multiplier = multiplier
        program.scores[variable] -= multiplier
        program.lower[variable], program.upper[variable] = -INFINITY, INFINITY
    return 0
