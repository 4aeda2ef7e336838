"""Proves that the factors conflict, by Farkas's lemma.

The multipliers of an infeasible program grow without bound. Their direction combines the rows into one that no point
of the blocks can satisfy.
"""


cdef inline double box_maximum(const Program* program, int variable, double gain) noexcept nogil:
    if gain == 0 or gain == -INFINITY:
        return 0
    return gain * (upper_of(program, variable) if gain > 0 else lower_of(program, variable))


cdef double block_maximum(Program* program, const Block* block, const double* gains) except? -1 nogil:
    cdef Arena* arena = &program.space.temp
    cdef int i, width, n = block.end - block.start
    cdef int* vertex
    cdef double* extra
    cdef double* values
    cdef const Scope* scope
    cdef double total = 0
    if block.kind == BOX:
        for i in range(n):
            total += box_maximum(program, block.start + i, gains[i])
        return total
    if block.kind == COUNT:
        width = min(block.upper, n)
        vertex = ints(arena, width)
        choose(gains, n, block.lower, width, vertex, doubles(arena, n))
    else:
        scope = block.projector.scope
        width, extra = scope.shape.width, doubles(arena, scope.extra_size)
        vertex = ints(arena, width + scope.shape.extra_width)
        for i in range(scope.extra_size):
            extra[i] = 0 if scope.extra[i] > -INFINITY else -INFINITY
        values = <double*>take(arena, scope.shape.scratch)
        (<Structure>scope.structure).best(&scope.shape, gains, extra, vertex, values)
        if (<Structure>scope.structure).valued:
            for i in range(n):
                total += gains[i] * values[i] if values[i] != 0 else 0
    for i in vertex[:width]:
        total += gains[i] if i >= 0 else 0
    return total


cdef inline double unbounded_part(const Constraint* constraint, double amount) noexcept nogil:
    return amount if fabs(constraint.highest if amount > 0 else constraint.lowest) == INFINITY else 0


cdef int tries_certificate(Program* program, const double* direction, double cutoff) except -1 nogil:
    """Try the rows whose share of the direction is above the cutoff."""
    cdef Arena mark = program.space.temp
    cdef double* gains = doubles(&program.space.temp, program.size)
    cdef double* excess = doubles(&program.space.temp, program.n_blocks)
    cdef double amount, most, margin = 0, size = 0
    cdef const Block* block
    cdef int i, b
    fill(gains, program.size, 0)
    for i in range(program.matrix.count):
        amount = unbounded_part(program.constraints + i, direction[i])
        if fabs(amount) > cutoff:
            add_row_to(&program.matrix, i, -amount, gains)
            margin -= amount * program.constraints[i].bound + fabs(amount) * program.constraints[i].leeway
            size += fabs(amount)
    for b in range(program.n_blocks):
        block, excess[b] = program.blocks + b, 0
        for i in range(block.start, block.end):
            if program.scores[i] == -INFINITY:
                gains[i] = -INFINITY
            # Rows cancel only up to rounding, and what is left must not count in an unbounded direction.
            if box_maximum(program, i, gains[i]) == INFINITY and fabs(gains[i]) <= tolerances.CANCELLED_GAIN * size:
                gains[i] = 0
            excess[b] += box_maximum(program, i, gains[i])
        most = block_maximum(program, block, gains + block.start)
        margin -= most
        excess[b] -= most
    if margin > tolerances.CONFLICT * size * max(program.magnitude, 1.0):
        # A block matters only where it gives less than the box around it would.
        for b in range(program.n_blocks):
            if excess[b] > tolerances.CONFLICT * size:
                blame(program, program.blocks[b].factor)
        for i in range(program.matrix.count):
            if fabs(unbounded_part(program.constraints + i, direction[i])) > cutoff:
                blame(program, program.matrix.tags[i])
    program.space.temp = mark
    return program.n_culprits > 0


cdef int proves_conflict(Program* program, const double* direction) except -1 nogil:
    cdef double top = 0
    cdef int i
    for i in range(program.matrix.count):
        top = max(top, fabs(unbounded_part(program.constraints + i, direction[i])))
    # Leaving out the minor rows first gives the shorter list of factors.
    return top > 0 and (tries_certificate(program, direction, 0.1 * top) or tries_certificate(program, direction, 0))
