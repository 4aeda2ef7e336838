"""One step of the dual Newton method: its face, its line search, and the damping of the next."""

# The steps that newton.pyx takes.


cdef struct State:
    Program* program
    Face* face
    double* gradient  # for each row; zero where a bound holds the multiplier back
    double* push  # A' step
    double* trial  # scores during the line search
    double* previous  # marginals before it
    int* slots
    int* touched  # the blocks that the working rows reach
    int n_touched
    double radius  # how far to go where the dual has no curvature
    double caution  # damping of every row, relative to the residual; raised when steps overshoot
    double step_size  # of the last step
    double longest  # of all steps
    bint careful  # many steps have been taken at this temperature
    bint blocks_stopped


cdef void recentre(Program* program, Block* block) noexcept nogil:
    cdef int i
    if block.kind == COUNT and 1e3 < fabs(block.threshold) < 1e299:
        for i in range(block.start, block.end):
            program.scores[i] -= block.threshold
        block.origin, block.threshold = block.origin - block.threshold, 0


cdef int project_all(State* state) except -1 nogil:
    cdef Program* program = state.program
    cdef Block* block
    cdef int status
    state.blocks_stopped = False
    for block in program.blocks[:program.n_blocks]:
        status = project_block(program, block, program.scores)
        if status == INFEASIBLE:
            blame(program, block.factor)
        state.blocks_stopped |= status == STOPPED
        recentre(program, block)
    return 0


cdef int build_face(State* state) except -1 nogil:
    """The rows that can move, and only the blocks that they reach."""
    cdef Program* program = state.program
    cdef char* seen = <char*>memset(take(&program.space.temp, program.n_blocks), 0, program.n_blocks)
    cdef int* working = ints(&program.space.temp, program.matrix.count)
    cdef const Constraint* constraint
    cdef const Entry* entry
    cdef int row, b, count = 0, entries = 0
    cdef bint everything = False
    for row in range(program.matrix.count):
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
    return 0


cdef void copy_touched(const State* state, double* target, const double* source) noexcept nogil:
    """Copy the touched blocks, or zero them if there is no source. Neighbours go in one piece."""
    cdef const Block* blocks = state.program.blocks
    cdef int start, end, i = 0
    while i < state.n_touched:
        start = end = blocks[state.touched[i]].start
        while i < state.n_touched and blocks[state.touched[i]].start == end:
            end = blocks[state.touched[i]].end
            i += 1
        if source == NULL:
            memset(target + start, 0, (end - start) * sizeof(double))
        else:
            memcpy(target + start, source + start, (end - start) * sizeof(double))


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
    difference of dual values has. A careful search goes on to the maximum: stopping short of a sharp corner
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
        if length * slope + distance / 2 >= 1e-3 * length * first_slope and (
            not state.careful or length == 1 or slope <= 0.05 * first_slope or attempt >= 16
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


# From the gradient, which it overwrites. If `suspicious`, it also looks for a proof that the factors conflict.
cdef int take_step(State* state, double residual, bint suspicious) except -1 nogil:
    cdef Program* program = state.program
    cdef const Face* face = state.face
    cdef Constraint* constraint
    cdef double* step
    cdef double length, growth, last_slope, slope = 0, size = 0
    cdef int i, row
    build_face(state)
    step = doubles(&program.space.temp, face.matrix.count)
    newton_step(
        program, face, state.gradient, state.caution * residual, residual / state.radius,
        max(1e-14, residual * min(0.03, residual)), step,
    )
    copy_touched(state, state.push, NULL)
    copy_touched(state, state.previous, program.marginals)
    for i in range(face.matrix.count):
        row = face.matrix.tags[i]
        if row >= 0 and step[i] != 0:
            add_row_to(&program.matrix, row, step[i], state.push)
            slope += step[i] * state.gradient[row]
            size = max(size, fabs(step[i]))
    length = search_line(state, slope, &last_slope)
    fill(state.gradient, program.matrix.count, 0)
    for i in range(face.matrix.count):
        row = face.matrix.tags[i]
        if row < 0:
            continue
        constraint, state.gradient[row] = program.constraints + row, step[i]
        if length == 1 and step[i] >= constraint.highest - constraint.multiplier:
            constraint.multiplier = constraint.highest
        elif length == 1 and step[i] <= constraint.lowest - constraint.multiplier:
            constraint.multiplier = constraint.lowest
        else:
            constraint.multiplier += length * step[i]
    state.step_size = length * size
    if length < 1:
        state.radius = clip(2 * state.step_size, state.radius / 10, state.radius)
        state.caution = max(2 * state.caution, 0.1 / state.radius) if length < 0.3 else state.caution
    else:
        growth = 4 if last_slope > 0.25 * slope else 2 if state.careful else 0
        state.radius = clip(growth * size, state.radius, 4 * state.radius)
        # Landing on the maximum shows that the model is right, and damping would only cost another step.
        state.caution = 0 if fabs(last_slope) < 0.1 * slope else state.caution / 8
    if suspicious and not proves_conflict(program, state.gradient):
        for row in range(program.matrix.count):
            state.gradient[row] = program.constraints[row].multiplier
        proves_conflict(program, state.gradient)
    return 0
