"""Continuation in the temperature.

Large scores make the dual nearly piecewise linear, where Newton steps stop at every corner. The cure is to solve at a
higher temperature and cool in stages, each started from the last.
"""


cdef struct Schedule:
    double temperature  # a power of two, so that rescaling is exact
    double warmer  # the one before it, or 0 until cooling begins
    double* scores  # at temperature 1, without multipliers


cdef void set_temperature(Schedule* schedule, Program* program, double temperature) noexcept nogil:
    """Reduced scores start afresh, since their rounding errors would grow with every cooling."""
    cdef Block* block
    cdef int i
    rescale(program, schedule.temperature / temperature)
    schedule.temperature = temperature
    for i in range(program.size):
        program.scores[i] = schedule.scores[i] / temperature
    for block in program.blocks[:program.n_blocks]:
        block.origin = 0
    for i in range(program.matrix.count):
        add_row_to(&program.matrix, i, -program.constraints[i].multiplier, program.scores)


# Returns 0, and changes nothing, once cooling has begun or the scores are no longer large.
cdef int heat(Schedule* schedule, Program* program) except -1 nogil:
    cdef const Block* block
    cdef const Scope* scope
    cdef double top
    cdef int i
    if schedule.warmer:
        return 0
    if schedule.scores == NULL:
        schedule.scores = doubles(&program.space.item, program.size)
        for block in program.blocks[:program.n_blocks]:
            for i in range(block.start, block.end):
                schedule.scores[i] = program.scores[i] - (block.origin if block.lower < block.upper else 0)
        for i in range(program.matrix.count):
            add_row_to(&program.matrix, i, program.constraints[i].multiplier, schedule.scores)
    top = largest_size(schedule.scores, program.size) / schedule.temperature
    for scope in program.scopes[:program.n_scopes]:
        top = max(top, largest_size(scope.extra, scope.extra_size))
    if top < tuning.HEATED_SCORE:
        return 0
    set_temperature(schedule, program, tuning.HEATING * schedule.temperature)
    return 1


cdef void cool(Schedule* schedule, Program* program, bint completely) noexcept nogil:
    cdef double now = schedule.temperature, colder = 1 if completely else max(1.0, now / tuning.COOLING)
    cdef double reach = (now - colder) / (schedule.warmer - now) if schedule.warmer else 0
    cdef Constraint* constraint
    cdef double multiplier
    # While the face stays the same, multipliers are affine in the temperature.
    for constraint in program.constraints[:program.matrix.count]:
        multiplier = constraint.multiplier
        if constraint.lowest < multiplier < constraint.highest:
            constraint.multiplier = clip(
                multiplier + reach * (multiplier - constraint.warmer / now), constraint.lowest, constraint.highest
            )
        constraint.warmer = multiplier * now
    schedule.warmer = now
    set_temperature(schedule, program, colder)
