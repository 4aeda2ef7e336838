"""Loads one item: its factors, its scores and its gold structure."""

from libc.math cimport INFINITY

from sparsemap._ext.active_set cimport new_active_set
from sparsemap._ext.fills cimport soften_fills
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.problem cimport EMPTY_LINES, Group, Member
from sparsemap._ext.program cimport (
    PADDING,
    Block,
    Constraint,
    add_free,
    add_solver_block,
    blame,
    open_program,
    position_of_literal,
    share_with_copies,
)
from sparsemap._ext.projector cimport BAD_GOLD, BAD_SCORE, INFEASIBLE, SOLVED, Scope
from sparsemap._ext.rows cimport Entry
from sparsemap._ext.screening cimport load_extra, screen
from sparsemap._ext.vectors cimport fill
from sparsemap._ext.workspace cimport Arena, doubles, ints, take


cdef int accepts_gold(Program* program, Scope* scope, int expected) except -1 nogil:
    """Gold is a structure exactly when the oracle returns it, given a reward on its parts and no others allowed.

    If `expected` is not negative, that many parts must be on.
    """
    cdef Arena* arena = &program.space.temp
    cdef Arena mark = arena[0]
    cdef int i, literal, missing = 0, size = scope.shape.rows * scope.shape.cols
    cdef double* scores = doubles(arena, size)
    cdef double* extra = doubles(arena, scope.extra_size)
    cdef int* vertex = ints(arena, scope.shape.width + scope.shape.extra_width)
    cdef bint on
    fill(extra, scope.extra_size, 0)
    for i in range(size):
        literal = scope.literals[i]
        on = literal != PADDING and (program.input.gold[position_of_literal(literal)] != 0) == (literal >= 0)
        scores[i] = 1 if on else -INFINITY
        missing += on
    if expected >= 0 and missing != expected:
        return 0
    if not (<Oracle>scope.oracle).best(&scope.shape, scores, extra, vertex, take(arena, scope.shape.scratch)):
        return 0
    for i in vertex[:scope.shape.width]:
        missing -= i >= 0
    for i in vertex[scope.shape.width:scope.shape.width + scope.shape.extra_width]:
        if i >= 0:
            scope.extra_marginals[i] -= 1
    arena[0] = mark
    return missing == 0


cdef bint rows_accept_gold(const Program* program, int first_row) noexcept nogil:
    cdef const Constraint* constraint
    cdef const Entry* entry
    cdef double excess
    cdef int row
    for row in range(first_row, program.rows.count):
        constraint = program.constraints + row
        excess = -constraint.bound
        for entry in program.rows.entries[program.rows.starts[row]:program.rows.starts[row + 1]]:
            excess += entry.coefficient if program.input.gold[program.positions[entry.index]] else 0
        # Bounds and costs often come in single precision.
        if (excess > 1e-6 and constraint.highest > 0) or (excess < -1e-6 and constraint.lowest < 0):
            return False
    return True


cdef bint gold_is_binary(const Program* program) noexcept nogil:
    cdef int position, bits = 0
    for position in program.positions[:0 if program.input.gold == NULL else program.size]:
        bits |= program.input.gold[position] if position >= 0 else 0
    return bits <= 1


cdef int bad_score(Program* program, int position) noexcept nogil:
    program.n_culprits = 0
    blame(program, position)
    return BAD_SCORE


cdef int add_factor(Program* program, Scope* scope, bint use_oracle, int expected) except -1 nogil:
    """Returns whether the factor accepts the gold structure."""
    cdef int first_row = program.rows.count
    cdef Block* block
    program.factor = scope.factor
    scope.extra_marginals = doubles(&program.space.item, scope.extra_size)
    fill(scope.extra_marginals, scope.extra_size, 0)
    if use_oracle or not (<Oracle>scope.oracle).describe(program, scope):
        block = add_solver_block(program, scope)
        scope.projector = &new_active_set(scope, program.space, program.weights + block.start, NULL).base
        block.projector = scope.projector
    if program.input.gold == NULL:
        return 1
    if (<Oracle>scope.oracle).has_map:
        return accepts_gold(program, scope, expected)
    return rows_accept_gold(program, first_row)


cdef int assemble(
    Program* program, Problem problem, Py_ssize_t item, Numbers extra, bint oracles_only
) except -1 nogil:
    cdef Arena* arena = &program.space.item
    cdef const Member* member
    cdef Scope* scope
    cdef int index, position, expected, rejecting = -1
    cdef const char* real
    program.n_positions, program.has_fills = problem.size, False
    problem.find_real(item, arena, &real)
    open_program(program, problem.n_parts + (0 if problem.alone else problem.size), problem.n_factors)
    for member in problem.members[:problem.n_members]:
        for index in range((<Group>member.group).count):
            scope = program.scopes + program.n_scopes
            if not problem.open_scope(scope, member, item, index, real, arena):
                continue
            if scope.extra_size:
                position = load_extra(
                    scope, extra, problem.size, program.input.softening, program.input.coldness, arena,
                    &program.has_fills,
                )
                if position >= 0:
                    return bad_score(program, position)
            # Where a row may stay empty, gold that points into the padding would otherwise pass for that.
            expected = -1
            if program.input.gold != NULL and (<Group>member.group).trim == EMPTY_LINES:
                expected = problem.count_gold(scope, member, program.input.gold)
            if not add_factor(program, scope, oracles_only or member.use_oracle, expected):
                rejecting = scope.factor
            # Only these are looked at again.
            program.n_scopes += problem.alone or scope.lazy or scope.extra_size > 0 or scope.projector != NULL
    for position in range(0 if problem.alone else problem.size):
        if real == NULL or real[position]:
            add_free(program, &position, 1)
    index = screen(program.scores, program.size, &program.has_fills)
    if index >= 0:
        return bad_score(program, program.positions[index])
    if program.n_culprits:
        return INFEASIBLE
    if rejecting >= 0 or not gold_is_binary(program):
        blame(program, rejecting)
        return BAD_GOLD
    if program.has_fills and problem.alone and (<Oracle>program.scopes.oracle).has_map:
        soften_fills(program.scopes, program.scores, program.size)
    share_with_copies(program)
    return SOLVED
