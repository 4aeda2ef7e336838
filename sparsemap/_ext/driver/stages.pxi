"""The stages of one attempt at an item: assemble, plan, find the marginals, find their face, verify and round."""


# How the assembled program is to be solved.
cdef struct Plan:
    bint linear  # there is no penalty, and no single oracle call gives the answer
    bint lazy  # some factor's rows are found on demand
    Projector* lone  # a lone factor's own solver, or NULL
    Limits limits


cdef int make_plan(Item* item, bint oracles_only, Plan* plan) except -1 nogil:
    """Pass the caller's limits to the engines, and make room for the face."""
    cdef const Request* request = &item.request
    cdef Program* program = &item.program
    cdef size_t variables = program.size, cells = program.n_blocks
    cdef const Scope* scope
    cdef bint only_rows = True
    plan.linear, plan.lazy, plan.lone = not program.input.penalised and not oracles_only, False, NULL
    for scope in program.scopes[:program.n_scopes]:
        plan.lazy |= scope.lazy
        only_rows &= scope.projector == NULL and scope.extra_size == 0
        if scope.projector != NULL:
            variables += scope.extra_size
            cells += scope.shape.rows + scope.shape.cols
            if (<Problem>request.problem).alone:
                plan.lone = scope.projector
    plan.limits.tolerance = tolerances.RESIDUAL if request.tolerance < 0 else request.tolerance
    plan.limits.iterations = tuning.NEWTON_STEPS if request.limit < 0 else request.limit
    plan.limits.may_give_up = (<Problem>request.problem).has_oracle and request.limit < 0
    plan.limits.may_restart = request.limit < 0 and request.solver == NULL
    plan.limits.with_multipliers = (<Problem>request.problem).n_parameters > 0
    # A projector's face can be finished only once.
    plan.limits.with_face = plan.lazy and only_rows and not plan.linear and request.tolerance < 0
    plan.limits.with_face &= not plan.limits.with_multipliers
    if plan.lone != NULL:
        plan.lone.limit, plan.lone.alone, plan.lone.listing = request.limit, True, request.listing
        plan.lone.map_only = not program.input.penalised and not plan.linear
        if request.tolerance >= 0:
            plan.lone.tolerance = request.tolerance
    return open_face(&item.face, &program.space.item, variables, cells)


cdef int find_marginals(Item* item, const Plan* plan, Answer* answer) except -1 nogil:
    cdef Program* program = &item.program
    cdef int status
    answer.unit = normalise(program) if plan.linear else 1
    if item.request.solver != NULL:
        status = consult(item.request.solver, program, &item.face, answer)
        if status != SOLVED or answer.complete:
            return status
    if plan.linear:
        return optimise_linear(program, &item.face, plan.limits, answer.unit, answer.start, &item.outcome)
    status = optimise(program, &item.face, plan.limits, &item.outcome)
    if plan.lone != NULL:
        item.outcome.iterations += plan.lone.iterations
    return status


cdef int find_face(Item* item, const Plan* plan, int status, bint exact) except -1 nogil:
    if status == SOLVED and plan.limits.with_face:
        return 0
    finish_face(&item.program, &item.face, tie_for(&item.program, item.outcome.residual))
    if exact and plan.lazy and not plan.linear:
        add_tight_rows(&item.program, &item.face, item.outcome.residual)
    return 0


cdef int is_trustworthy(Item* item) except -1 nogil:
    # Rows of ones are well conditioned. A search for 0/1 assignments needs only a bound from its relaxations, and
    # checks their whole solutions exactly.
    if item.program.finest == 1 or item.program.input.lenient:
        return 1
    return is_well_conditioned(&item.program, &item.face, item.outcome.residual)


cdef int finish_dependences(Item* item) except -1 nogil:
    """Bring the bounds' slopes to the caller's units. Returns 0 if the face is too ill-conditioned."""
    cdef Dependence* each
    for each in item.face.dependences[:item.face.n_dependences]:
        if each.is_bound:
            each.slope /= item.program.stretch * item.program.input.coldness
    return find_redundancies(&item.face, item.program.space)


cdef inline bint has_answer(const Item* item, int status) noexcept nogil:
    """An engine that stopped at the caller's own limit has done what it was asked to."""
    return status == SOLVED or (status == STOPPED and item.request.limit >= 0)


cdef int solve_program(Item* item, bint oracles_only) except -1 nogil:
    cdef Plan plan
    cdef Answer answer = Answer(1, NULL, False)
    make_plan(item, oracles_only, &plan)
    cdef int status = find_marginals(item, &plan, &answer)
    if not has_answer(item, status):
        return status
    # An answer that the caller let stop early is neither checked nor polished.
    cdef bint exact = status == SOLVED and (item.request.tolerance < 0 or item.outcome.residual <= tolerances.RESIDUAL)
    if not answer.complete:
        find_face(item, &plan, status, exact)
        if item.program.finest < 1 or item.face.n_dependences:  # these take several solves
            factorise_face(&item.face, item.program.space)
        if exact and not is_trustworthy(item):
            return ILL_CONDITIONED
    if item.face.n_dependences and not finish_dependences(item):
        return ILL_CONDITIONED
    if exact and plan.linear:
        round_solution(&item.program)
    return status


cdef int attempt(Item* item, bint oracles_only, const double* known) except -1 nogil:
    """`known` is NULL, or the solution by position; see `list_by_active_set`."""
    close_program(&item.program)
    cdef int status = assemble(item, <Problem>item.request.problem, oracles_only)
    if status != SOLVED or item.program.size == 0:
        return status
    if known != NULL:
        sharpen(&item.program, known)
    return solve_program(item, oracles_only)
