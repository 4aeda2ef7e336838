"""Decides whether Newton's method should start from the answer of the interior-point method, and when.

Costs are estimated in *products*, the cost of multiplying by the rows and by their transpose. Where rows are tied
together at random, their factor is dense, but conjugate gradients need few products, so Newton's method is faster.
"""


cdef struct Restart:
    AllRows rows
    const Pattern* pattern
    long long step  # the Newton step before which to restart at the latest; -1 for never
    double patience  # the same in operations


cdef inline double product_of(const Program* program, double entries, double rows) noexcept nogil:
    return 16 * entries + 12.0 * program.size + 30 * rows


cdef bint suits_interior(const Program* program) noexcept nogil:
    cdef const Scope* scope
    for scope in program.scopes[:program.n_scopes]:
        if scope.lazy:
            return False
    return program.has_coefficients and not program.has_solvers and program.matrix.count > tuning.FEW_ROWS


cdef double expect_newton_steps(const Program* program, double* product) noexcept nogil:
    """From the rows that the first marginals violate, and from how far the scores reach beyond the bounds."""
    cdef const Constraint* constraint
    cdef double excess, rows = 0, entries = 0, width = 1 if program.lower == NULL else 0
    cdef int i
    for i in range(program.matrix.count):
        constraint = program.constraints + i
        excess = row_dot(&program.matrix, i, program.marginals) - constraint.bound
        if is_equality(constraint) or (excess != 0 and not is_slack(constraint, excess)):
            rows, entries = rows + 1, entries + program.matrix.starts[i + 1] - program.matrix.starts[i]
            width = max(width, fabs(constraint.bound)) if program.lower != NULL else 1
    if program.lower != NULL:
        for i in range(program.size):
            width = max(width, program.upper[i] - program.lower[i] if program.upper[i] < INFINITY else 0)
    product[0] = product_of(program, entries, rows)
    cdef double reach = usual_size(program.scores, program.size) / (width or 1)
    return tuning.STEPS_PER_ROWS * cbrt(rows) * (1 + reach) ** tuning.STEPS_PER_REACH


cdef int keep_row_order(Program* program, const Pattern* pattern) except -1 nogil:
    cdef int* order = ints(&program.space.item, program.matrix.count + 1)
    cdef int row, count = 0
    for row in pattern.order[:pattern.count]:
        order[count], count = row, count + (row < program.matrix.count)
    program.row_order = order
    return 0


cdef int plan_restart(Restart* restart, Program* program, double steps, double product) except -1 nogil:
    """Newton's method is expected to take that many steps, with products of that cost."""
    cdef double whole = product_of(program, program.matrix.size, program.matrix.count)
    restart.step = -1
    list_all_rows(program, &restart.rows, &program.space.item)
    cdef const Memo* memo = plan_elimination(&restart.rows.matrix, program.size, program.space)
    if not memo.affordable:
        return 0
    keep_row_order(program, &memo.pattern)
    cdef double factor = memo.pattern.cost, direct = 2.5 * factor + tuning.INTERIOR_PRODUCTS * whole
    cdef double newton = min(direct, tuning.NEWTON_PRODUCTS * product)
    cdef double interior = tuning.USUAL_INTERIOR_STEPS * (factor + tuning.INTERIOR_PRODUCTS * whole)
    restart.pattern, program.factor_cost = &memo.pattern, factor
    restart.step = 0 if (steps - 1.5) * newton > interior else tuning.NEWTON_STEPS // 2
    # If the estimate is wrong, Newton's method wastes about what the restart costs. Planning does not count, since
    # the worker may have had the plan already.
    restart.patience, program.space.spent = tuning.RESTART_PATIENCE * interior, 0
    return 0


cdef int restart_newton(State* state, Restart* restart) except -1 nogil:
    cdef Program* program = state.program
    cdef Block* block
    cdef int i
    if state.schedule.scores != NULL:
        set_temperature(&state.schedule, program, 1)
    for i in range(program.matrix.count):
        if program.constraints[i].multiplier != 0:
            add_row_to(&program.matrix, i, program.constraints[i].multiplier, program.scores)
            program.constraints[i].multiplier = 0
    for block in program.blocks[:program.n_blocks]:
        if block.origin != 0 and block.lower < block.upper:
            for i in range(block.start, block.end):
                program.scores[i] -= block.origin
        block.origin = 0
    state.outcome.iterations += start_from_interior(program, &restart.rows, restart.pattern, NULL)
    state.schedule.warmer, state.radius, state.damping, state.stage_start = 0, 1, 0, state.outcome.iterations
    state.best_residual, restart.step = INFINITY, -1
    return project_all(state)


cdef int restarts(State* state, Restart* restart, int n_pairs) except -1 nogil:
    """Call this before each step. Few steps are cheaper than a plan, and so are the sweeps over pairs."""
    cdef Program* program = state.program
    cdef long long taken = state.outcome.iterations
    cdef double steps, product
    if restart.step == -1 or (0 < taken < restart.step and program.space.spent < restart.patience):
        return 0
    if restart.pattern == NULL:
        steps = expect_newton_steps(program, &product)
        if taken == 0 and (steps < tuning.FEWEST_PLANNED_STEPS or 2 * n_pairs > program.matrix.count):
            product = product_of(program, program.matrix.size, program.matrix.count)
            restart.step, program.space.spent = tuning.UNPLANNED_STEPS, 0
            restart.patience = tuning.UNPLANNED_STEPS * tuning.NEWTON_PRODUCTS * product
            return 0
        plan_restart(restart, program, steps, product)
        if restart.step:
            return 0
    restart_newton(state, restart)
    return 1


cdef int start_linear(Program* program, double* centre) except -1 nogil:
    """The same for a linear program, before its first proximal step. Returns the number of steps."""
    cdef Restart restart
    if not suits_interior(program):
        return 0
    cdef double product = product_of(program, program.matrix.size, program.matrix.count)
    plan_restart(&restart, program, tuning.LINEAR_NEWTON_STEPS, product)
    return start_from_interior(program, &restart.rows, restart.pattern, centre) if restart.step == 0 else 0
