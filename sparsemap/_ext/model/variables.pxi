"""Gives the program its variables, block by block."""


cdef inline void* with_room(Program* program, void* array, int count, int* capacity, size_t item) except NULL nogil:
    if count < capacity[0]:
        return array
    capacity[0] = max(64, 2 * count)
    return enlarged(&program.space.item, array, count * item, capacity[0] * item)


cdef Block* open_block(Program* program, BlockKind kind) except NULL nogil:
    program.blocks = <Block*>with_room(program, program.blocks, program.n_blocks, &program.block_room, sizeof(Block))
    program.blocks[program.n_blocks] = Block(
        kind, program.size, program.size, program.factor, 0, 0, 0, 0, False, NULL
    )
    program.n_blocks += 1
    return program.blocks + program.n_blocks - 1


cdef inline int new_variable(Program* program, int position) noexcept nogil:
    """Extends the last block. A copy (position -1) starts with the score 0."""
    cdef int variable = program.size
    cdef double score = 0
    if position >= 0:
        program.homes[position] = variable
        score = input_score(&program.input, position)
    program.scores[variable], program.weights[variable] = score, 1
    program.positions[variable], program.block_of[variable] = position, program.n_blocks - 1
    program.size = program.blocks[program.n_blocks - 1].end = variable + 1
    return variable


cdef inline int home_of(Program* program, int literal) except -1 nogil:
    cdef int position = position_of_literal(literal)
    if program.homes[position] >= 0:
        return program.homes[position]
    if program.n_blocks == 0 or program.blocks[program.n_blocks - 1].kind != BOX:
        open_block(program, BOX).factor = -1
    return new_variable(program, position)


cdef int add_free(Program* program, const int* literals, int n) except -1 nogil:
    cdef int literal
    for literal in literals[:n]:
        if literal != PADDING:
            home_of(program, literal)
    return 0


cdef vectorised claim_run(Program* program, const int* literals, Py_ssize_t n, int* allowed) noexcept nogil:
    """`claim` for consecutive new positions, as vector loops. Leaves `allowed` alone for any others."""
    cdef Input source = program.input
    cdef Py_ssize_t i, lane, first = literals[0], start = program.size
    cdef int* homes = program.homes + first
    cdef double* scores = program.scores + start
    cdef double* weights = program.weights + start
    cdef int* positions = program.positions + start
    cdef int* block_of = program.block_of + start
    cdef int irregular = 0, finite = 0, block = program.n_blocks - 1
    if literals[n - 1] != first + n - 1:
        return
    for i in range(n):
        irregular |= (literals[i] ^ <int>(first + i)) | (homes[i] + 1)
    if irregular:
        return
    for i in range(n):
        homes[i] = start + i
    # Whole vectors, running over into places that later variables will overwrite.
    for i in range(0, n, 8):
        for lane in range(8):
            positions[i + lane] = first + i + lane
        for lane in range(8):
            block_of[i + lane] = block
        store(weights + i, splat(1))
        store(weights + i + 4, splat(1))
    for i in range(n):
        scores[i] = input_score(&source, first + i)
        finite += scores[i] != -INFINITY
    program.size = program.blocks[block].end = start + n
    allowed[0] = finite


cdef int claim(Program* program, const int* literals, int n) noexcept nogil:
    """Give the last block all of these variables and count those that may be on; or none, and return -1."""
    cdef int literal, variable, allowed = -1, start = program.size
    if literals[0] >= 0:
        claim_run(program, literals, n, &allowed)
        if allowed >= 0:
            return allowed
    allowed = 0
    for literal in literals[:n]:
        if literal == PADDING:
            continue
        if literal < 0 or program.homes[literal] >= 0:
            for variable in range(start, program.size):
                program.homes[program.positions[variable]] = -1
            program.size = start
            return -1
        variable = new_variable(program, literal)
        allowed += program.scores[variable] != -INFINITY
    return allowed
