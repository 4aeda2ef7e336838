"""Measures how far a program is from solved, and how far its numbers can be trusted."""


cdef double measure_residual(State* state) noexcept nogil:
    cdef Program* program = state.program
    cdef double gradient, residual = 0, total = 0
    cdef int i
    if program.lower != NULL:
        program.magnitude = largest_size(program.marginals, program.size) or 1
        program.magnitude = max(program.magnitude, tolerances.LEAST_MAGNITUDE)
    for i in range(program.matrix.count):
        gradient = row_dot(&program.matrix, i, program.marginals) - program.constraints[i].bound
        state.gradient[i] = 0 if is_slack(program.constraints + i, gradient) else gradient
        residual, total = max(residual, fabs(state.gradient[i])), total + gradient
    return residual if isfinite(total) else INFINITY


cdef double largest_multiplier(const Program* program) noexcept nogil:
    cdef const Constraint* constraint
    cdef double size = 0
    for constraint in program.constraints[:program.matrix.count]:
        size = max(size, fabs(constraint.multiplier))
    return size


cdef double tie_for(const Program* program, double residual) noexcept nogil:
    if program.matrix.count == 0:
        return 0
    cdef double unit = min(program.magnitude, 1.0), terms = max(largest_multiplier(program), program.magnitude - 1)
    cdef double rounding = tolerances.LEAST_TIE * unit + tolerances.MULTIPLIER_ROUNDING * terms
    return min(tolerances.LARGEST_TIE * unit, rounding + tolerances.TIE_PER_RESIDUAL * residual)


cdef double residual_rounding(const Program* program) noexcept nogil:
    """A residual under this that no step lowers is rounding error."""
    cdef double rounding = tolerances.STUCK_WEIGHTED_RESIDUAL
    if not program.has_coefficients:
        return tolerances.STUCK_RESIDUAL
    # Only an active set's marginals lose accuracy as the multipliers grow.
    if program.has_solvers:
        rounding += tolerances.MULTIPLIER_ROUNDING * largest_multiplier(program)
    return min(rounding + tolerances.MULTIPLIER_ROUNDING * max(program.magnitude - 1, 0.0), tolerances.STUCK_RESIDUAL)


cdef bint has_lost_digits(const Program* program, double longest_step) noexcept nogil:
    """Whether huge multipliers have blurred the reduced score of a variable that is not far beyond its bounds."""
    cdef double term, size = max(longest_step, largest_multiplier(program))
    cdef const Entry* entry
    if size <= tolerances.LARGEST_TERM:
        return False
    for entry in program.matrix.entries[:program.matrix.size]:
        term = size * fabs(entry.coefficient)
        if term > tolerances.LARGEST_TERM and (
            program.blocks[program.block_of[entry.index]].kind != BOX
            or fabs(program.scores[entry.index]) < tolerances.ACCURACY * term
        ):
            return True
    return False


cdef void measure_gap(const Program* program, Outcome* outcome) noexcept nogil:
    cdef const Constraint* constraint
    cdef const Block* block
    cdef double gradient, end
    cdef int i
    for i in range(program.matrix.count):
        constraint = program.constraints + i
        gradient = row_dot(&program.matrix, i, program.marginals) - constraint.bound
        end = constraint.highest if gradient > 0 else constraint.lowest
        if not is_slack(constraint, gradient):
            outcome.overshoot += constraint.multiplier * gradient
        outcome.gap += fabs(gradient) * min(fabs(end - constraint.multiplier), 1 + fabs(constraint.multiplier))
    for block in program.blocks[:program.n_blocks]:
        if block.kind == SOLVER:
            outcome.gap += block.projector.gap


cdef inline double distance_to_bound(const Program* program, int variable) noexcept nogil:
    """For a variable that only an oracle bounds, whole numbers stand in."""
    cdef double marginal = program.marginals[variable]
    if program.lower == NULL or program.blocks[program.block_of[variable]].kind != BOX:
        return fabs(marginal - rint(marginal))
    return min(marginal - program.lower[variable], program.upper[variable] - marginal)
