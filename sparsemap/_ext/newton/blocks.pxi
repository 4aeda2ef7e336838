"""Projects scores onto a program's blocks, and reads the faces that they land on."""


# Project the block's part of `scores` into program.marginals. Returns a Status.
cdef int project_block(Program* program, Block* block, const double* scores) except -1 nogil:
    cdef Py_ssize_t i, n = block.end - block.start
    cdef double* marginals = program.marginals + block.start
    cdef const double* weights = program.weights + block.start
    cdef Arena mark = program.space.temp
    scores += block.start
    if block.kind == SOLVER:
        return block.projector.project(block.projector, scores, marginals)
    if block.kind == BOX and program.lower != NULL:
        for i in range(n):
            marginals[i] = clip(scores[i] / weights[i], program.lower[block.start + i], program.upper[block.start + i])
        return SOLVED
    if block.kind == BOX:
        for i in range(n):
            marginals[i] = clip(scores[i] / weights[i], 0, 1)
        return SOLVED
    block.decided = project_count(
        scores, n, block.lower, block.upper, block.origin, &block.threshold, marginals, doubles(&program.space.temp, n)
    )
    program.space.temp = mark
    return SOLVED


cdef int list_inside(const Program* program, const Block* block, double tie, int* inside) noexcept nogil:
    cdef int i, count = 0
    for i in range(block.start, block.end):
        inside[count] = i
        count += (program.lower[i] + tie < program.marginals[i]) & (program.marginals[i] < program.upper[i] - tie)
    return count


# Add the block's cell, and set `slots`, which start at -1, for its variables that move.
# Values within `tie` of a bound are on it.
cdef int add_block_face(Program* program, const Block* block, Face* face, int* slots, double tie) except -1 nogil:
    cdef const double* marginals = program.marginals
    cdef const double* weights = program.weights
    cdef const int* positions = program.positions
    cdef double* softness = face.softness
    cdef int* face_positions = face.positions
    cdef int* moving = face.positions + face.size
    cdef int variable, count, start = face.size, end = face.size
    cdef double marginal, total = 0
    cdef bint fixed_sum = block.kind == COUNT, has_copies = program.n_copies > 0
    if block.kind == SOLVER:
        return block.projector.add_face(block.projector, face, program.positions + block.start, slots + block.start)
    if block.decided:
        return 0
    cdef bint ranged = block.kind == BOX and program.lower != NULL
    if ranged:
        count = list_inside(program, block, tie, moving)
    else:
        count = list_above(marginals, block.start, block.end, tie, moving)
    for variable in moving[:count]:
        marginal = marginals[variable]
        total += marginal
        if ranged or marginal < 1 - tie:
            softness[end] = 1 / weights[variable] if has_copies else 1
            slots[variable], face_positions[end], end = end, positions[variable], end + 1
    face.size = end
    if fixed_sum and block.lower < block.upper and block.threshold == block.origin:
        fixed_sum = min(total - block.lower, block.upper - total) <= tie
    if face.size == start:
        return 0
    close_cell(face, GROUP if fixed_sum else FREE, start)
    return 0


# Add the program's row, restricted to the variables that move.
cdef int add_row_face(const Program* program, int row, Face* face, const int* slots) except -1 nogil:
    cdef int start = program.matrix.starts[row], end = program.matrix.starts[row + 1]
    cdef const Entry* entries = program.matrix.entries
    cdef const Entry* entry
    cdef Bits moving
    cdef int base, i
    reserve(&face.matrix, end - start)
    for base in range(start, end, 64):
        moving = 0
        for i in range(min(64, end - base)):
            moving |= <Bits>(slots[entries[base + i].index] >= 0) << i
        while moving:
            entry = entries + base + lowest_bit(moving)
            append(&face.matrix, slots[entry.index], entry.coefficient)
            moving &= moving - 1
    return close_row(&face.matrix, row)


cdef void note_order(const Program* program, Face* face) noexcept nogil:
    """For a face whose rows were added by `row_in_order`."""
    cdef double share = face.matrix.count / max(program.matrix.count, 1.0)
    if program.row_order != NULL:
        face.ordered, face.factor_cost = True, program.factor_cost * share * share


cdef int finish_face(Program* program, Face* face, double tie) except -1 nogil:
    # The face is read from the marginals. Multipliers need not be unique, and can sit at a kink that the
    # solution does not have.
    cdef int* slots = ints(&program.space.temp, program.size)
    cdef const Constraint* constraint
    cdef const Block* block
    cdef Projector* projector
    cdef int rank, row
    clear_face(face)
    release_tracked_bounds(program, tie)
    memset(slots, -1, program.size * sizeof(int))
    for block in program.blocks[:program.n_blocks]:
        if block.kind == SOLVER:
            projector = block.projector
            projector.coupled = program.matrix.count > 0
            projector.finish(
                projector, face, program.positions + block.start, slots + block.start, tolerances.TIE + tie
            )
        elif block.kind == COUNT and (block.lower == block.upper or block.threshold != block.origin):
            # Where a range of thresholds gives the same vertex, the one found can miss that range by its rounding.
            add_block_face(program, block, face, slots, max(tie, tolerances.LEAST_TIE))
        else:
            add_block_face(program, block, face, slots, tie)
    for rank in range(program.matrix.count):
        row = row_in_order(program, rank)
        constraint = program.constraints + row
        if (
            constraint.lowest < constraint.multiplier < constraint.highest
            or fabs(row_dot(&program.matrix, row, program.marginals) - constraint.bound) <= 10 * tie
        ):
            add_row_face(program, row, face, slots)
            face.matrix.count -= face.matrix.starts[face.matrix.count - 1] == face.matrix.size
    note_order(program, face)
    if program.n_tracked:
        add_bound_dependences(program, face)
    add_part_dependences(program, face, slots)
    return finish_extras(program, face, slots)


cdef int finish_extras(Program* program, Face* face, const int* slots) except -1 nogil:
    cdef Scope* scope
    for scope in program.scopes[:program.n_scopes]:
        if scope.extra_size and scope.projector == NULL:
            (<Structure>scope.structure).finish_extra(program, scope, face, slots)
    return 0
