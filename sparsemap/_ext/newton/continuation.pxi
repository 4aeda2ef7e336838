"""Changes the temperature of a program in the middle of a solve."""

# Large scores make the dual nearly piecewise linear, where Newton steps stop at every corner.
# The cure is to solve at a higher temperature and cool in stages, each started from the last.


cdef struct Annealing:
    double temperature  # a power of two, so that rescaling is exact
    double warmer  # the one before it, or 0 until cooling begins
    double* scores  # at temperature 1, without multipliers


cdef void rescale(Program* program, double ratio) noexcept nogil:
    cdef Constraint* constraint
    cdef Block* block
    cdef Scope* scope
    cdef int i
    for i in range(program.size):
        program.scores[i] *= ratio
    for block in program.blocks[:program.n_blocks]:
        block.origin *= ratio
    for scope in program.scopes[:program.n_scopes]:
        for i in range(scope.extra_size):
            scope.extra[i] *= ratio
    for constraint in program.constraints[:program.matrix.count]:
        constraint.lowest *= ratio
        constraint.highest *= ratio
        constraint.multiplier *= ratio


cdef void set_temperature(Annealing* annealing, Program* program, double temperature) noexcept nogil:
    """Reduced scores start afresh, since their rounding errors would grow with every cooling."""
    cdef Block* block
    cdef int i
    rescale(program, annealing.temperature / temperature)
    annealing.temperature = temperature
    for i in range(program.size):
        program.scores[i] = annealing.scores[i] / temperature
    for block in program.blocks[:program.n_blocks]:
        block.origin = 0
    for i in range(program.matrix.count):
        add_row_to(&program.matrix, i, -program.constraints[i].multiplier, program.scores)


# Returns 0, and changes nothing, once cooling has begun or the scores are no longer large.
cdef int heat(Annealing* annealing, Program* program) except -1 nogil:
    cdef const Block* block
    cdef const Scope* scope
    cdef double top
    cdef int i
    if annealing.warmer:
        return 0
    if annealing.scores == NULL:
        annealing.scores = doubles(&program.space.item, program.size)
        for block in program.blocks[:program.n_blocks]:
            for i in range(block.start, block.end):
                annealing.scores[i] = program.scores[i] - (block.origin if block.lower < block.upper else 0)
        for i in range(program.matrix.count):
            add_row_to(&program.matrix, i, program.constraints[i].multiplier, annealing.scores)
    top = largest_size(annealing.scores, program.size) / annealing.temperature
    for scope in program.scopes[:program.n_scopes]:
        top = max(top, largest_size(scope.extra, scope.extra_size))
    if top < 32:
        return 0
    set_temperature(annealing, program, 16 * annealing.temperature)
    return 1


cdef void cool(Annealing* annealing, Program* program, bint completely) noexcept nogil:
    cdef double now = annealing.temperature, colder = 1 if completely else max(1.0, now / 8)
    cdef double reach = (now - colder) / (annealing.warmer - now) if annealing.warmer else 0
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
    annealing.warmer = now
    set_temperature(annealing, program, colder)
