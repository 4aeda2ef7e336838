"""Turns one item into a program: its factors, its scores and its gold structure."""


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


cdef int add_factor(Program* program, Scope* scope, bint use_oracle) except -1 nogil:
    cdef Block* block
    program.factor = scope.factor
    scope.extra_marginals = doubles(&program.space.item, scope.extra_size)
    fill(scope.extra_marginals, scope.extra_size, 0)
    scope.described = not use_oracle and (<Structure>scope.structure).describe(program, scope)
    if not scope.described:
        block = add_solver_block(program, scope)
        scope.projector = &new_active_set(scope, program.space, program.weights + block.start).base
        block.projector = scope.projector
    if (<Structure>scope.structure).valued:
        program.n_valued = program.size
    elif program.n_valued and scope.projector == NULL and (<Structure>scope.structure).has_map:
        confine(program, scope)
    return 0


cdef int assemble(Item* item, Problem problem, bint oracles_only) except -1 nogil:
    """Returns a Status. A bad gold structure blames its factor, and a bad score its position."""
    cdef Program* program = &item.program
    cdef Arena* arena = &program.space.item
    cdef const Member* member
    cdef Scope* scope
    cdef int index, position, first_variable, first_row, rejecting = -1
    cdef const char* real
    cdef bint may_prune = program.input.penalised and item.request.solver == NULL and not item.request.listing.wanted
    memset(&item.extremes, 0, sizeof(Extremes))
    problem.find_real(item.index, arena, &real)
    open_program(program, problem.n_parts + (0 if problem.alone else problem.size), problem.n_factors)
    for member in problem.members[:problem.n_members]:
        for index in range((<Group>member.group).count):
            scope, first_variable, first_row = program.scopes + program.n_scopes, program.size, program.matrix.count
            if not problem.open_scope(scope, member, item.index, index, real, arena):
                continue
            scope.shape.space = program.space
            if scope.extra_size:
                position = load_extra(&item.extremes, scope, &program.input, arena)
                if position >= 0:
                    return bad_score(program, position)
            if problem.alone and program.input.penalised and not member.use_oracle and item.request.solver == NULL:
                scope.lone = item.request.limit < 0 and not item.request.listing.wanted
                (<Structure>scope.structure).prune(scope, &program.input, arena)
            elif problem.n_factors == 1 and not problem.alone and may_prune and not member.use_oracle:
                if not (<Structure>scope.structure).prune_in_graph(scope, &program.input, arena):
                    continue
            add_factor(program, scope, oracles_only or member.use_oracle)
            if program.input.gold != NULL and not accepts_gold(program, scope, first_variable, first_row):
                rejecting = scope.factor
            # Only these are looked at again.
            if problem.alone or scope.lazy or scope.extra_size or scope.projector != NULL:
                program.n_scopes += 1
    if not problem.alone:
        for position in range(problem.size):
            if real == NULL or real[position]:
                add_free(program, &position, 1)
    index = screen(&item.extremes, program.scores, program.size)
    if index >= 0:
        return bad_score(program, program.positions[index])
    if program.n_culprits:
        return INFEASIBLE
    if program.input.gold != NULL and (rejecting >= 0 or not gold_is_in_range(program)):
        blame(program, rejecting)
        return BAD_GOLD
    if not item.request.reduced and soften_program(&item.extremes, program, problem.alone) == OUT_OF_RANGE:
        return OUT_OF_RANGE
    share_with_copies(program)
    return SOLVED
