"""Projections onto blocks, and their faces."""

from libc.math cimport fabs
from libc.string cimport memset

from sparsemap._ext.counting cimport project_count
from sparsemap._ext.face cimport FREE, GROUP, clear_face, close_cell
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.program cimport BOX, COUNT, SOLVER, Constraint
from sparsemap._ext.projector cimport SOLVED, Projector, Scope
from sparsemap._ext.rows cimport Entry, append, close_row, reserve, row_dot
from sparsemap._ext.vectors cimport Bits, clip, list_above, lowest_bit
from sparsemap._ext.workspace cimport Arena, doubles, ints


cdef int project_block(Program* program, Block* block, const double* scores) except -1 nogil:
    cdef Py_ssize_t i, n = block.end - block.start
    cdef double* marginals = program.marginals + block.start
    cdef const double* weights = program.weights + block.start
    cdef Arena mark = program.space.temp
    scores += block.start
    if block.kind == SOLVER:
        return block.projector.project(block.projector, scores, marginals)
    if block.kind == BOX:
        for i in range(n):
            marginals[i] = clip(scores[i] / weights[i], 0, 1)
        return SOLVED
    block.decided = project_count(
        scores, n, block.lower, block.upper, block.origin, &block.threshold, marginals, doubles(&program.space.temp, n)
    )
    program.space.temp = mark
    return SOLVED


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
    count = list_above(marginals, block.start, block.end, tie, moving)
    for variable in moving[:count]:
        marginal = marginals[variable]
        total += marginal
        if marginal < 1 - tie:
            softness[end] = 1 / weights[variable] if has_copies else 1
            slots[variable], face_positions[end], end = end, positions[variable], end + 1
    face.size = end
    if fixed_sum and block.lower < block.upper and block.threshold == block.origin:
        fixed_sum = min(total - block.lower, block.upper - total) <= tie
    if face.size == start:
        return 0
    close_cell(face, GROUP if fixed_sum else FREE, start)
    return 0


cdef int add_row_face(const Program* program, int row, Face* face, const int* slots) except -1 nogil:
    cdef int start = program.rows.starts[row], end = program.rows.starts[row + 1]
    cdef const Entry* entries = program.rows.entries
    cdef const Entry* entry
    cdef Bits moving
    cdef int base, i
    reserve(&face.rows, end - start)
    for base in range(start, end, 64):
        moving = 0
        for i in range(min(64, end - base)):
            moving |= <Bits>(slots[entries[base + i].index] >= 0) << i
        while moving:
            entry = entries + base + lowest_bit(moving)
            append(&face.rows, slots[entry.index], entry.coefficient)
            moving &= moving - 1
    return close_row(&face.rows, row)


cdef int finish(Program* program, Face* face, double tie) except -1 nogil:
    # The face is read from the marginals. Multipliers need not be unique, and can sit at a kink that the
    # solution does not have.
    cdef int* slots = ints(&program.space.temp, program.size)
    cdef const Constraint* constraint
    cdef const Block* block
    cdef Projector* projector
    cdef int row
    clear_face(face)
    memset(slots, -1, program.size * sizeof(int))
    for block in program.blocks[:program.n_blocks]:
        if block.kind == SOLVER:
            projector = block.projector
            projector.coupled = program.rows.count > 0
            projector.finish(projector, face, program.positions + block.start, slots + block.start, 1e-9 + tie)
        elif block.kind == COUNT and (block.lower == block.upper or block.threshold != block.origin):
            # Where a range of thresholds gives the same vertex, the one found can miss that range by its rounding.
            add_block_face(program, block, face, slots, max(tie, 1e-12))
        else:
            add_block_face(program, block, face, slots, tie)
    for row in range(program.rows.count):
        constraint = program.constraints + row
        if (
            constraint.lowest < constraint.multiplier < constraint.highest
            or fabs(row_dot(&program.rows, row, program.marginals) - constraint.bound) <= 10 * tie
        ):
            add_row_face(program, row, face, slots)
            face.rows.count -= face.rows.starts[face.rows.count - 1] == face.rows.size
    return finish_extras(program, face, slots)


cdef int finish_extras(Program* program, Face* face, const int* slots) except -1 nogil:
    cdef Scope* scope
    for scope in program.scopes[:program.n_scopes]:
        if scope.extra_size and scope.projector == NULL:
            (<Oracle>scope.oracle).finish_extra(program, scope, face, slots)
    return 0
