"""One step of Newton's method: its face, its line search, and the damping of the next."""


cdef int build_face(State* state) except -1 nogil:
    """The rows that can move, and only the blocks that they reach."""
    cdef Program* program = state.program
    cdef char* seen = <char*>memset(take(&program.space.temp, program.n_blocks), 0, program.n_blocks)
    cdef int* working = ints(&program.space.temp, program.matrix.count)
    cdef const Constraint* constraint
    cdef const Entry* entry
    cdef int rank, row, b, count = 0, entries = 0
    cdef bint everything = False
    for rank in range(program.matrix.count):
        row = row_in_order(program, rank)
        constraint = program.constraints + row
        if state.gradient[row] != 0 or constraint.lowest < constraint.multiplier < constraint.highest:
            working[count] = row
            count += 1
            # Once the rows are long, finding their blocks costs more than taking them all.
            entries += program.matrix.starts[row + 1] - program.matrix.starts[row]
            everything = entries >= 3 * program.n_blocks
            if not everything:
                for entry in program.matrix.entries[program.matrix.starts[row]:program.matrix.starts[row + 1]]:
                    seen[program.block_of[entry.index]] = True
    clear_face(state.face)
    memset(state.slots, -1, program.size * sizeof(int))
    state.n_touched = 0
    for b in range(program.n_blocks):
        if everything or seen[b]:
            state.touched[state.n_touched] = b
            state.n_touched += 1
            add_block_face(program, program.blocks + b, state.face, state.slots, 0)
    for row in working[:count]:
        add_row_face(program, row, state.face, state.slots)
        if state.gradient[row] == 0 and state.face.matrix.starts[state.face.matrix.count - 1] == state.face.matrix.size:
            state.face.matrix.count -= 1
    note_order(program, state.face)
    return 0


cdef void copy_touched(const State* state, double* target, const double* source) noexcept nogil:
    cdef const Block* block
    cdef int b
    for b in state.touched[:state.n_touched]:
        block = state.program.blocks + b
        memcpy(target + block.start, source + block.start, (block.end - block.start) * sizeof(double))


cdef vectorised shift(State* state, const Block* block, double length) noexcept nogil:
    cdef const double* scores = state.program.scores
    cdef const double* push = state.push
    cdef double* trial = state.trial
    cdef Py_ssize_t i
    for i in range(block.start, block.end):
        trial[i] = scores[i] - length * push[i]


cdef vectorised compare(State* state, const Block* block, double* slope, double* distance) noexcept nogil:
    cdef const double* now = state.program.marginals + block.start
    cdef const double* before = state.previous + block.start
    cdef const double* weights = state.program.weights + block.start
    cdef const double* push = state.push + block.start
    cdef Py_ssize_t i, n = block.end - block.start
    cdef Lanes change, slopes = splat(0), squares = splat(0)
    cdef double along, apart
    for i in range(0, n - 3, 4):
        change = minus(load(now + i), load(before + i))
        slopes = plus_product(slopes, change, load(push + i))
        squares = plus_product(squares, plus_product(splat(0), change, change), load(weights + i))
    along, apart = lane_sum(slopes), lane_sum(squares)
    for i in range(n - n % 4, n):
        along += (now[i] - before[i]) * push[i]
        apart += (now[i] - before[i]) * (now[i] - before[i]) * weights[i]
    slope[0] += along
    distance[0] += apart


cdef int try_length(State* state, double length, double* slope, double* distance) except -1 nogil:
    """Project at this length of the step. Adds the change in the dual's slope, and the squared change in u."""
    cdef Program* program = state.program
    cdef Block* block
    cdef int b
    state.blocks_stopped = False
    for b in state.touched[:state.n_touched]:
        block = program.blocks + b
        shift(state, block, length)
        state.blocks_stopped |= project_block(program, block, state.trial) != SOLVED
        compare(state, block, slope, distance)
    return spend(program.space, 10.0 * (program.size + program.matrix.size))


cdef double search_line(State* state, double first_slope, double* last_slope) except -1 nogil:
    """Backtrack until the dual has risen enough, commit the scores, and return the length.

    The rise is at least length * slope + |change in u|^2 / 2, which has none of the cancellation that a
    difference of dual values has. An exact search goes on to the maximum: stopping short of a sharp corner
    would hide that corner from the next step.
    """
    cdef Program* program = state.program
    cdef double slope, distance, share, length = 1, low = 0, high = 1, low_slope = first_slope, high_slope = 0
    cdef int b, attempt
    for attempt in range(40):
        slope, distance = first_slope, 0
        try_length(state, length, &slope, &distance)
        if attempt == 39 or not first_slope > 0 or state.blocks_stopped:
            break
        if length * slope + distance / 2 >= tuning.SUFFICIENT_RISE * length * first_slope and (
            not state.exact_search or length == 1 or slope <= 0.05 * first_slope or attempt >= 16
        ):
            break
        if slope > 0:
            low, low_slope = length, slope
        else:
            high, high_slope = length, slope
        share = low_slope / (low_slope - high_slope)
        length = low + (high - low) * (clip(share, 0.1, 0.7) if low == 0 or attempt % 2 else 0.5)
    copy_touched(state, program.scores, state.trial)
    for b in state.touched[:state.n_touched]:
        recentre(program, program.blocks + b)
    last_slope[0] = slope
    return length


cdef double prepare_step(State* state, const double* step) noexcept nogil:
    """Set what the line search needs, and return the dual's slope along the step."""
    cdef const Program* program = state.program
    cdef double slope = 0
    cdef int i, row
    for i in state.touched[:state.n_touched]:
        fill(state.push + program.blocks[i].start, program.blocks[i].end - program.blocks[i].start, 0)
    copy_touched(state, state.previous, program.marginals)
    for i in range(state.face.matrix.count):
        row = state.face.matrix.tags[i]
        if row >= 0 and step[i] != 0:
            add_row_to(&program.matrix, row, step[i], state.push)
            slope += step[i] * state.gradient[row]
    return slope


cdef double move_multipliers(State* state, const double* step, double length) noexcept nogil:
    """Returns the size of the whole step, which replaces the gradient."""
    cdef Constraint* constraint
    cdef double size = 0
    cdef int i, row
    fill(state.gradient, state.program.matrix.count, 0)
    for i in range(state.face.matrix.count):
        row = state.face.matrix.tags[i]
        if row < 0:
            continue
        constraint, state.gradient[row], size = state.program.constraints + row, step[i], max(size, fabs(step[i]))
        if length == 1 and step[i] >= constraint.highest - constraint.multiplier:
            constraint.multiplier = constraint.highest
        elif length == 1 and step[i] <= constraint.lowest - constraint.multiplier:
            constraint.multiplier = constraint.lowest
        else:
            constraint.multiplier += length * step[i]
    return size


cdef void adapt_damping(State* state, double length, double size, double slope, double last_slope) noexcept nogil:
    """As in a trust-region method: a step that was cut short shrinks the radius, and a full one may grow it."""
    cdef double growth = 4 if last_slope > 0.25 * slope else 2 if state.exact_search else 0
    state.step_size, state.longest = length * size, max(state.longest, length * size)
    if length < 1:
        state.radius = clip(2 * state.step_size, state.radius / 10, state.radius)
        if length < 0.3:
            state.damping = max(2 * state.damping, 0.1 / state.radius)
    else:
        state.radius = clip(growth * size, state.radius, 4 * state.radius)
        # Landing on the maximum shows that the model is right, and damping would only cost another step.
        state.damping = 0 if fabs(last_slope) < 0.1 * slope else state.damping / 8


cdef int take_step(State* state) except -1 nogil:
    """From the gradient, which the step replaces."""
    cdef double length, slope, last_slope, residual = state.outcome.residual
    state.exact_search = state.outcome.iterations - state.stage_start > tuning.EXACT_SEARCH_STEPS
    build_face(state)
    cdef double* step = doubles(&state.program.space.temp, state.face.matrix.count)
    newton_step(
        state.program, state.face, state.gradient, state.damping * residual, residual / state.radius,
        max(tolerances.NEWTON_SYSTEM, residual * min(0.03, residual)), step,
    )
    slope = prepare_step(state, step)
    length = search_line(state, slope, &last_slope)
    adapt_damping(state, length, move_multipliers(state, step, length), slope, last_slope)
    return 0
