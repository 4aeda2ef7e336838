"""The Newton direction, kept within the multipliers' bounds: solve, stop the rows that reach a bound, and repeat."""


# Maximise the dual's quadratic model over the face's rows. A row tagged -1 belongs to a block: it has no
# gradient, bounds or damping. `step` is indexed by the face's rows, and `gradient` by the program's.
cdef int newton_step(
    Program* program, const Face* face, const double* gradient, double damping, double singular_damping,
    double accuracy, double* step,
) except -1 nogil:
    cdef Arena* arena = &program.space.temp
    cdef int i, row, _pass, attempt, n = face.matrix.count
    cdef char* frozen = <char*>memset(take(arena, n), 0, n)
    cdef System system = System(face, frozen, doubles(arena, 7 * <size_t>n), singular_damping, accuracy)
    cdef double* slope = system.damping + n  # of the model, at the step so far
    cdef double* lowest = slope + n
    cdef double* highest = lowest + n
    cdef double* direction = highest + n
    cdef double* move = direction + n
    cdef double* image = move + n
    cdef double* x = face_vector(face, arena)
    cdef double* scratch = doubles(arena, largest_hull(face))
    cdef const Constraint* constraint
    cdef double length, room, gain, first_bound
    cdef bint inside, blocked
    fill(step, n, 0)
    for i in range(n):
        row = face.matrix.tags[i]
        slope[i], system.damping[i], lowest[i], highest[i] = 0, 0, -INFINITY, INFINITY
        if row >= 0:
            constraint = program.constraints + row
            slope[i], system.damping[i] = gradient[row], damping
            lowest[i] = constraint.lowest - constraint.multiplier
            highest[i] = constraint.highest - constraint.multiplier
    for _pass in range(tuning.DIRECTION_PASSES):
        memcpy(direction, slope, n * sizeof(double))
        solve_normal(&system, program.space, direction)
        inside, first_bound, blocked = True, 1, False
        for i in range(n):
            if not lowest[i] <= step[i] + direction[i] <= highest[i]:
                inside = False
                room = ((highest[i] if direction[i] > 0 else lowest[i]) - step[i]) / direction[i]
                blocked |= room <= 0
                if room > 0:
                    first_bound = min(first_bound, room * (1 + tolerances.LEAST_TIE))
        if inside:
            for i in range(n):
                step[i] += direction[i]
            break
        length = 1
        for attempt in range(tuning.DIRECTION_ATTEMPTS + 1):
            if attempt == tuning.DIRECTION_ATTEMPTS:
                # Going as far as the first bound always gains, or at least stops one more row.
                length = 0 if blocked else first_bound
            for i in range(n):
                move[i] = clip(length * direction[i], lowest[i] - step[i], highest[i] - step[i])
            multiply_normal(&system, move, x, scratch, image)
            gain = 0
            for i in range(n):
                gain += move[i] * (slope[i] - image[i] / 2)
            if gain > 0 or attempt == tuning.DIRECTION_ATTEMPTS:
                break
            length = max(length / 4, first_bound) if length > first_bound else length / 4
        for i in range(n):
            room = step[i] + length * direction[i]
            if direction[i] != 0:
                frozen[i] = room >= highest[i] if direction[i] > 0 else room <= lowest[i]
            step[i] = clip(room, lowest[i], highest[i])
            slope[i] -= image[i]
    return 0
