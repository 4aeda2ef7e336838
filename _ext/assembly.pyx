"""Loads one item: its factors, its scores and its gold structure."""

from libc.math cimport INFINITY

from sparsemap._ext.active_set cimport new_active_set
from sparsemap._ext.fills cimport Fills, are_shifted, soften_fills
from sparsemap._ext.gold cimport accepts_gold, gold_is_binary, hull_holds_gold, rows_accept_gold
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.problem cimport EMPTY_LINES, Group, Member
from sparsemap._ext.program cimport (
    PADDING,
    Block,
    Constraint,
    add_free,
    add_row,
    add_solver_block,
    blame,
    gold_at,
    open_program,
    position_of_literal,
    share_with_copies,
)
from sparsemap._ext.projector cimport BAD_GOLD, BAD_SCORE, INFEASIBLE, OUT_OF_RANGE, SOLVED, Scope
from sparsemap._ext.screening cimport Extremes, load_extra, screen
from sparsemap._ext.vectors cimport fill
from sparsemap._ext.workspace cimport Arena, doubles

cdef double TYPICAL_EXCHANGE = 32  # parts that change when a graph avoids a fill; if it takes more, the fill is in use


cdef int bad_score(Program* program, int position) noexcept nogil:
    program.n_culprits = 0
    blame(program, position)
    return BAD_SCORE


cdef int confine(Program* program, const Scope* scope) except -1 nogil:
    """The rows of a 0/1 factor take for granted that its variables lie in [0, 1]."""
    cdef int literal
    for literal in scope.literals[:scope.shape.rows * scope.shape.cols]:
        if literal != PADDING and program.homes[position_of_literal(literal)] < program.n_valued:
            add_row(program, &literal, NULL, 1, 0, 1, INFINITY)
    return 0


cdef int add_factor(Program* program, Scope* scope, bint use_oracle, int n_chosen) except -1 nogil:
    """Returns whether the factor accepts the gold structure."""
    cdef int first_row = program.rows.count
    cdef Block* block
    program.factor = scope.factor
    scope.extra_marginals = doubles(&program.space.item, scope.extra_size)
    fill(scope.extra_marginals, scope.extra_size, 0)
    scope.described = not use_oracle and (<Oracle>scope.oracle).describe(program, scope)
    if not scope.described:
        block = add_solver_block(program, scope)
        scope.projector = &new_active_set(scope, program.space, program.weights + block.start, NULL).base
        block.projector = scope.projector
    if (<Oracle>scope.oracle).valued:
        program.n_valued = program.size
        return program.input.gold == NULL or hull_holds_gold(program, scope)
    if program.n_valued and scope.projector == NULL and (<Oracle>scope.oracle).has_map:
        confine(program, scope)
    if program.input.gold == NULL:
        return 1
    if (<Oracle>scope.oracle).has_map:
        return accepts_gold(program, scope, n_chosen)
    return rows_accept_gold(program, first_row)


cdef inline bint has_stand_in(Oracle oracle) noexcept nogil:
    """Whether the factor's structures differ by whole parts, so that a stand-in can be known to outweigh."""
    return oracle.has_map and (oracle.ranks or not oracle.valued)


cdef int soften(Program* program, bint alone) except -1 nogil:
    cdef const Scope* scope = program.scopes
    cdef Fills* fills = &program.fills
    cdef Constraint* constraint
    cdef double parts = TYPICAL_EXCHANGE / program.finest, margin = program.input.margin * program.input.coldness
    cdef bint bounded = alone and has_stand_in(<Oracle>scope.oracle)
    cdef int i
    if bounded:
        parts = program.n_valued or scope.shape.width + scope.shape.extra_width
    soften_fills(
        fills, program.scores, program.size, program.scopes, program.n_scopes, parts, program.input.penalised + margin,
        &program.space.item,
    )
    # The weights of pairs have gone into rows and into other scores, and a margin on ranks has no bound.
    fills.outweighs &= bounded and not (scope.extra_size and scope.projector == NULL or margin and program.n_valued)
    for constraint in program.constraints[:program.rows.count]:
        if -fills.stand_in < constraint.highest < INFINITY:
            constraint.highest = -fills.stand_in
    if fills.outweighs and margin:
        for i in range(program.size):
            if fills.marks[i]:
                program.scores[i] += margin * (1 - gold_at(&program.input, program.positions[i]))
    # Gold's extra parts will hide the solution's, so its use of a fill counts too.
    for scope in program.scopes[:program.n_scopes]:
        for i in range(scope.extra_size):
            fills.in_use |= scope.extra_marginals[i] != 0 and scope.extra[i] == fills.stand_in
    return 0


cdef int assemble(
    Program* program, Problem problem, Py_ssize_t item, Numbers extra, bint oracles_only
) except -1 nogil:
    cdef Arena* arena = &program.space.item
    cdef const Member* member
    cdef Scope* scope
    cdef int index, position, n_chosen, rejecting = -1
    cdef const char* real
    cdef bint unbounded
    cdef Extremes extremes = Extremes(False, False)
    program.n_positions, program.fills = problem.size, Fills(NULL, 0, False, False)
    problem.find_real(item, arena, &real)
    open_program(program, problem.n_parts + (0 if problem.alone else problem.size), problem.n_factors)
    for member in problem.members[:problem.n_members]:
        for index in range((<Group>member.group).count):
            scope = program.scopes + program.n_scopes
            if not problem.open_scope(scope, member, item, index, real, arena):
                continue
            scope.shape.space = program.space
            if scope.extra_size:
                position = load_extra(scope, extra, problem.size, program.input.coldness, arena, &extremes)
                if position >= 0:
                    return bad_score(program, position)
            # Where a row may stay empty, gold that points into the padding would otherwise pass for that.
            n_chosen = 0
            if program.input.gold != NULL and (<Group>member.group).trim == EMPTY_LINES:
                n_chosen = problem.count_chosen(scope, member, program.input.gold)
            if not add_factor(program, scope, oracles_only or member.use_oracle, n_chosen):
                rejecting = scope.factor
            # Only these are looked at again.
            program.n_scopes += problem.alone or scope.lazy or scope.extra_size > 0 or scope.projector != NULL
    for position in range(0 if problem.alone else problem.size):
        if real == NULL or real[position]:
            add_free(program, &position, 1)
    index = screen(program.scores, program.size, &extremes)
    if index >= 0:
        return bad_score(program, program.positions[index])
    if program.n_culprits:
        return INFEASIBLE
    if rejecting >= 0 or not gold_is_binary(program):
        blame(program, rejecting)
        return BAD_GOLD
    if not program.input.reduced:
        # A fill on a part that can be negative is a bonus.
        unbounded = program.n_valued and not (problem.alone and (<Oracle>program.scopes.oracle).ranks)
        if extremes.high or (extremes.low and unbounded):
            return OUT_OF_RANGE
        if extremes.low:
            # One stand-in would make all structures tie, which is the active set's slowest case.
            if problem.alone and program.scopes.projector != NULL and are_shifted(program.scores, program.size):
                return OUT_OF_RANGE
            soften(program, problem.alone)
    share_with_copies(program)
    return SOLVED
