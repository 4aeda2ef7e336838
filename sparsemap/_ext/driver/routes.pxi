"""Takes one item through the routes that suit it, in turn."""


cdef bint may_solve_alone(const Item* item) noexcept nogil:
    cdef const Request* request = &item.request
    cdef const Member* member = (<Problem>request.problem).members
    if not (<Problem>request.problem).alone or not (<Group>member.group).structure.solves_alone:
        return False
    if (<Problem>request.problem).has_oracle and not item.program.input.penalised:
        return False
    return not (member.use_oracle or request.listing.wanted or request.solver != NULL or item.program.input.lenient)


cdef int solve_alone(Item* item, Problem problem) except -1 nogil:
    """By the structure's own solver. If that returns STOPPED, nothing has changed."""
    cdef Program* program = &item.program
    cdef Arena* arena = &program.space.item
    cdef Arena mark = arena[0]
    cdef Effort effort = Effort(item.request.tolerance, item.request.limit, 0, 0)
    cdef Scope scope
    cdef const char* real
    cdef int status = STOPPED
    memset(&item.extremes, 0, sizeof(Extremes))
    problem.find_real(item.index, arena, &real)
    open_program(program, 0, 0)
    if problem.open_scope(&scope, problem.members, item.index, 0, real, arena):
        status = (<Structure>scope.structure).solve_alone(program, &scope, &item.face, &effort)
    if status == STOPPED:
        arena[0] = mark
        return status
    if status == INFEASIBLE:
        blame(program, scope.factor)
    item.outcome.iterations, item.outcome.overshoot = effort.iterations, effort.overshoot
    return status


cdef int solve_item(Item* item) except -1 nogil:
    """The program comes in closed, with its input, and is left open with the solution. Returns a Status."""
    cdef const Program* program = &item.program
    cdef bint has_oracle = (<Problem>item.request.problem).has_oracle
    cdef int status = solve_alone(item, <Problem>item.request.problem) if may_solve_alone(item) else STOPPED
    if status != STOPPED:
        return status
    status = attempt(item, has_oracle and not program.input.penalised, NULL)
    # Newton's method leaves a lone factor to the active set when that looks faster.
    if status == STOPPED and item.request.limit < 0 and has_oracle and program.scopes.projector == NULL:
        status = attempt(item, True, NULL)
    if status == SOLVED and item.request.listing.wanted and program.size and program.scopes.described:
        status = list_structures(item)
    return status
