"""What Newton's method keeps from one step to the next."""


cdef struct State:
    Program* program
    Face* face
    Limits limits
    Outcome* outcome
    Schedule schedule
    double* gradient  # for each row; zero where a bound holds the multiplier back
    bint blocks_stopped  # some block's own solver did not converge in the last projection

    # The line search.
    double* push  # A' step
    double* trial  # scores along the step
    double* previous  # marginals before it
    int* slots
    int* touched  # the blocks that the working rows reach
    int n_touched

    # The length of steps.
    double radius  # how far to go where the dual has no curvature
    double damping  # of every row, relative to the residual; raised when steps overshoot
    double step_size  # of the last step
    double longest  # of all steps
    long long stage_start  # the step at which this temperature began
    bint exact_search  # many steps have been taken since

    # When to stop, and when to look for lazy rows.
    double best_residual  # since the last new rows
    int idle  # steps that did not lower it, though it may be rounding error
    int failures  # steps in which blocks stopped
    double look_below  # the residual at which to look early; -1 until it is set, and 0 once that is done
    int looks  # that found lazy rows since the last step
    double work, patience  # in operations: so far, and what the active set would take


cdef void recentre(Program* program, Block* block) noexcept nogil:
    """Shift a count's scores so that its threshold is zero, where they have most digits."""
    cdef int i
    if block.kind == COUNT and tolerances.REBASE < fabs(block.threshold) < tolerances.HUGE / 10:
        for i in range(block.start, block.end):
            program.scores[i] -= block.threshold
        block.origin, block.threshold = block.origin - block.threshold, 0


cdef int project_all(State* state) except -1 nogil:
    cdef Program* program = state.program
    cdef Block* block
    cdef int status
    state.blocks_stopped = False
    for block in program.blocks[:program.n_blocks]:
        status = project_block(program, block, program.scores)
        if status == INFEASIBLE:
            blame(program, block.factor)
        state.blocks_stopped |= status == STOPPED
        recentre(program, block)
    return 0
