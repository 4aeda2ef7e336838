"""Builds one item's quadratic program from what its factors ask for."""

from libc.math cimport fabs, frexp, ldexp
from libc.string cimport memcpy, memset

from sparsemap._ext.base.memory cimport Arena, doubles, enlarged, ints, take
from sparsemap._ext.base.vectors cimport fill, splat, store, vectorised
from sparsemap._ext.linalg.sparse cimport Entry, append, close_row, open_matrix, reserve
from sparsemap._ext.model.scope cimport position_of_literal

include "variables.pxi"
include "rows.pxi"
include "bounds.pxi"


cdef int open_program(Program* program, size_t variables, size_t scopes) except -1 nogil:
    cdef Arena* arena = &program.space.item
    variables += 8  # see claim_run
    program.size = program.n_valued = program.n_blocks = program.n_copies = program.n_scopes = program.n_culprits = 0
    program.scores, program.weights = doubles(arena, variables), doubles(arena, variables)
    program.marginals = doubles(arena, variables)
    program.positions, program.block_of = ints(arena, variables), ints(arena, variables)
    program.scopes = <Scope*>take(arena, scopes * sizeof(Scope))
    program.n_factors, program.culprits, program.blamed = scopes, ints(arena, scopes + 1), <char*>take(arena, scopes)
    program.has_coefficients, program.finest = False, 1
    program.block_room = program.copy_room = program.constraint_room = 0
    program.n_tracked = program.n_tracked_parts = program.tracked_room = program.tracked_part_room = 0
    program.lower = program.upper = NULL
    program.row_order, program.magnitude = NULL, 1
    program.room, program.stretch, program.has_solvers, program.bound_rounding = variables, 1, False, 0
    return open_matrix(&program.matrix, arena)


cdef vectorised forget_homes(Program* program) noexcept nogil:
    cdef int position, end = 0
    for position in program.positions[:program.size]:
        end = max(end, position + 1)
    memset(program.homes, -1, end * sizeof(int))


cdef void close_program(Program* program) noexcept nogil:
    forget_homes(program)
    program.size = 0


cdef void blame(Program* program, int factor) noexcept nogil:
    if factor < 0:
        return
    if program.n_culprits == 0:
        memset(program.blamed, 0, program.n_factors)
    elif <size_t>factor >= program.n_factors or program.blamed[factor]:
        return
    if <size_t>factor < program.n_factors:
        program.blamed[factor] = True
    program.culprits[program.n_culprits] = factor
    program.n_culprits += 1


cdef int add_count(Program* program, const int* literals, int n, int lower, int upper) except -1 nogil:
    cdef Block* block
    cdef int allowed
    if lower <= 0 and upper >= n:
        return add_free(program, literals, n)
    block = open_block(program, COUNT)
    block.lower, block.upper = lower, upper
    allowed = claim(program, literals, n)
    if allowed < 0 or block.end == block.start:
        program.n_blocks -= 1
        return add_row(program, literals, NULL, n, lower, upper, INFINITY)
    if allowed < lower:
        blame(program, program.factor)
    return 0


cdef int add_copy(Program* program, int literal) except -1 nogil:
    cdef int variable = new_variable(program, -1)
    cdef int original = -1 if literal == PADDING else program.homes[position_of_literal(literal)]
    cdef bint negated = literal < 0 and literal != PADDING, forbidden = True
    if original >= 0:
        forbidden = program.scores[original] == -INFINITY
    if forbidden and not negated:
        program.scores[variable] = -INFINITY
        return 0
    reserve(&program.matrix, 2)
    append(&program.matrix, variable, 1)
    if not forbidden:
        append(&program.matrix, original, 1 if negated else -1)
        program.copies = <Copy*>with_room(program, program.copies, program.n_copies, &program.copy_room, sizeof(Copy))
        program.copies[program.n_copies] = Copy(variable, original, negated)
        program.n_copies += 1
    return close_constraint(program, negated, -INFINITY, INFINITY, 0)


cdef Block* add_solver_block(Program* program, const Scope* scope) except NULL nogil:
    cdef int row, literal, allowed, signs = 0, cols = scope.shape.cols, n = scope.shape.rows * cols
    cdef const int* line
    for literal in scope.literals[:n]:
        signs |= literal
    if signs < 0:
        for literal in scope.literals[:n]:
            if literal < 0 and literal != PADDING:
                home_of(program, literal)
    open_block(program, SOLVER)
    program.has_solvers = True
    for row in range(scope.shape.rows):
        allowed, line = -1, scope.literals + row * cols
        if line[0] >= 0:
            claim_run(program, line, cols, &allowed)
        if allowed >= 0:
            continue
        for literal in line[:cols]:
            if literal >= 0 and program.homes[literal] < 0:
                new_variable(program, literal)
            else:
                add_copy(program, literal)
    return program.blocks + program.n_blocks - 1


cdef void share_with_copies(Program* program) noexcept nogil:
    cdef const Copy* copy
    cdef double share
    for copy in program.copies[:program.n_copies]:
        program.weights[copy.original] += 1
    for copy in program.copies[:program.n_copies]:
        if program.weights[copy.original] > 1:
            program.weights[copy.original] = 1 / program.weights[copy.original]
            program.scores[copy.original] *= program.weights[copy.original]
        share = program.weights[copy.variable] = program.weights[copy.original]
        program.scores[copy.variable] = program.scores[copy.original]
        if copy.negated:
            # s u - u^2 / 2 at u = 1 - x is (1 - s) x - x^2 / 2, up to a constant.
            program.scores[copy.variable] = share * program.input.penalised - program.scores[copy.original]


cdef void rescale(Program* program, double ratio) noexcept nogil:
    cdef Constraint* constraint
    cdef Block* block
    cdef Scope* scope
    cdef int i
    program.stretch *= ratio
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
