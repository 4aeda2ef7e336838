"""Coordinate ascent on the multipliers of rows that join two free variables (Hildreth, 1957).

Such rows can far outnumber the variables. A few sweeps settle most of them at a bound, which leaves Newton's method a
small system.
"""


# Writes those rows to `pairs`, and returns how many there are.
cdef int list_pairs(const Program* program, int* pairs) noexcept nogil:
    cdef const Entry* entry
    cdef int row, count = 0
    if program.n_copies or program.lower != NULL:
        return 0
    for row in range(program.matrix.count):
        entry = program.matrix.entries + program.matrix.starts[row]
        pairs[count] = row
        count += (
            program.matrix.starts[row + 1] - program.matrix.starts[row] == 2
            and program.blocks[program.block_of[entry[0].index]].kind == BOX
            and program.blocks[program.block_of[entry[1].index]].kind == BOX
            and entry[0].index != entry[1].index
            and fabs(entry[0].coefficient) == fabs(entry[1].coefficient)
        )
    return count


cdef int sweep(Program* program, const int* pairs, int count, int* moved) noexcept nogil:
    """Lists the rows that moved, and returns their count."""
    cdef double* scores = program.scores
    cdef const Entry* entries = program.matrix.entries
    cdef const int* starts = program.matrix.starts
    cdef Constraint* constraints = program.constraints
    cdef Constraint* constraint
    cdef Entry left, right
    cdef double gradient, multiplier, change
    cdef int row, n_moved = 0
    for row in pairs[:count]:
        left, right, constraint = entries[starts[row]], entries[starts[row] + 1], constraints + row
        gradient = (
            left.coefficient * clip(scores[left.index], 0, 1)
            + right.coefficient * clip(scores[right.index], 0, 1)
            - constraint.bound
        )
        multiplier = clip(constraint.multiplier + tuning.SWEEP_STEP * gradient, constraint.lowest, constraint.highest)
        change = multiplier - constraint.multiplier
        if fabs(change) > tolerances.UNCHANGED:
            constraint.multiplier = multiplier
            scores[left.index] -= change * left.coefficient
            scores[right.index] -= change * right.coefficient
            moved[n_moved] = row
            n_moved += 1
    return n_moved


# Updates multipliers and scores, but not marginals.
cdef int sweep_pairs(Program* program, const int* pairs, int count, int rounds) except -1 nogil:
    """Each round sweeps all rows once, and then those that keep moving, for about as long again."""
    cdef Arena mark = program.space.temp
    cdef int* moving = ints(&program.space.temp, count)
    cdef int _round, n_moving, budget
    for _round in range(rounds):
        n_moving, budget = sweep(program, pairs, count, moving), count
        if n_moving == 0:
            break
        while n_moving and budget > 0:
            budget -= n_moving + 8
            n_moving = sweep(program, moving, n_moving, moving)
        spend(program.space, 80.0 * count)
    program.space.temp = mark
    return 0
