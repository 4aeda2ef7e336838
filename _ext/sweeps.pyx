"""Coordinate ascent on the multipliers of pair rows."""

from libc.math cimport fabs

from sparsemap._ext.program cimport BOX, Constraint
from sparsemap._ext.rows cimport Entry
from sparsemap._ext.vectors cimport clip
from sparsemap._ext.workspace cimport Arena, ints, spend

cdef double STEP = 0.75  # the exact step is 0.5; going past it converges faster
cdef double SETTLED = 1e-13


cdef int list_pairs(const Program* program, int* pairs) noexcept nogil:
    cdef const Entry* entry
    cdef int row, count = 0
    for row in range(program.rows.count if program.n_copies == 0 else 0):
        entry = program.rows.entries + program.rows.starts[row]
        pairs[count] = row
        count += (
            program.rows.starts[row + 1] - program.rows.starts[row] == 2
            and program.blocks[program.block_of[entry[0].index]].kind == BOX
            and program.blocks[program.block_of[entry[1].index]].kind == BOX
            and entry[0].index != entry[1].index
            and fabs(entry[0].coefficient) == fabs(entry[1].coefficient)
        )
    return count


cdef int sweep(Program* program, const int* pairs, int count, int* moved) noexcept nogil:
    """Lists the rows that moved, and returns their count."""
    cdef double* scores = program.scores
    cdef const Entry* entries = program.rows.entries
    cdef const int* starts = program.rows.starts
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
        multiplier = clip(constraint.multiplier + STEP * gradient, constraint.lowest, constraint.highest)
        change = multiplier - constraint.multiplier
        if fabs(change) > SETTLED:
            constraint.multiplier = multiplier
            scores[left.index] -= change * left.coefficient
            scores[right.index] -= change * right.coefficient
            moved[n_moved] = row
            n_moved += 1
    return n_moved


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
