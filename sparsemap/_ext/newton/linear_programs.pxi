"""Linear programs, by the proximal point method (Rockafellar, 1976).

It penalises the distance to the last solution, the *centre*, until the solution stays put. That takes finitely many
quadratic solves, each started from the multipliers of the last.

Under ties a fractional optimum can be the middle of a face with integral corners. A light random push of the centre
shows whether the solution can move at all, and strong ones then find a corner.
"""


cdef inline bint is_fraction(const Program* program, int variable) noexcept nogil:
    cdef double marginal = program.marginals[variable], lower = lower_of(program, variable)
    return lower + tolerances.ACCURACY < marginal < upper_of(program, variable) - tolerances.ACCURACY


cdef double typical_score(Program* program) except -1 nogil:
    """The lower quartile of the scores' sizes, which fills do not reach, but not too far below the largest."""
    cdef int i, count = program.size
    cdef const Scope* scope
    cdef double* sizes
    cdef double score, top = 0, largest = 0
    for scope in program.scopes[:program.n_scopes]:
        count += scope.extra_size
    sizes = <double*>memcpy(doubles(&program.space.temp, count), program.scores, program.size * sizeof(double))
    i = program.size
    for scope in program.scopes[:program.n_scopes]:
        if scope.extra_size:
            memcpy(sizes + i, scope.extra, scope.extra_size * sizeof(double))
        i += scope.extra_size
    for score in sizes[:count]:
        top, largest = max(top, score), max(largest, fabs(score) if score > -INFINITY else 0)
    # Scores this small beside the largest are lost to rounding, so they count as zero.
    i = 0
    for score in sizes[:count]:
        if tolerances.LOST_SCORE * largest < fabs(score) < INFINITY:
            sizes[i] = fabs(score)
            i += 1
    if i == 0:
        return 1
    score = ranked(sizes, i, i - 1 - i // 4, sizes)
    return max(score, tolerances.UNIT_OF_TOP * top, tolerances.UNIT_OF_LARGEST * largest)


cdef double normalise(Program* program) except -1 nogil:
    cdef double unit = typical_score(program)
    rescale(program, 1 / unit)
    return unit


cdef void add_centre(Program* program, const double* centre, double sign) noexcept nogil:
    cdef int i
    for i in range(program.size):
        program.scores[i] += sign * program.weights[i] * centre[i]


cdef void move_centre(const Program* program, double* centre, double push, int seed) noexcept nogil:
    cdef int i
    for i in range(program.size):
        centre[i] = program.marginals[i]
        if is_fraction(program, i):
            centre[i] += push * noise(i, seed)
        elif push == tuning.STRONG_PUSH and (program.lower == NULL or program.blocks[program.block_of[i]].kind != BOX):
            centre[i] += 4 * push * (centre[i] - 0.5)  # holds what is already integral
        elif push == tuning.STRONG_PUSH:
            centre[i] += 2 * push * (1 if centre[i] - program.lower[i] > program.upper[i] - centre[i] else -1)


cdef int take_proximal_steps(
    Program* program, Face* face, Limits limits, double unit, bint from_vertex, double* centre, Outcome* outcome
) except -1 nogil:
    cdef double* last = doubles(&program.space.item, program.size)
    cdef double moved, drift, ratio, push = 0, scale = 1, slope = tolerances.LEVEL_SLOPE / max(1.0, unit / 100)
    cdef bint settled, fractional
    cdef long long iterations = 0
    cdef int i, status, step, pushes = 0
    memcpy(last, centre, program.size * sizeof(double))
    for step in range(tuning.LINEAR_STEPS):
        add_centre(program, centre, 1)
        status = optimise(program, face, limits, outcome)
        limits.iterations -= outcome.iterations
        iterations = outcome.iterations = iterations + outcome.iterations
        if status != SOLVED:
            return status
        moved, drift, fractional = 0, 0, False
        for i in range(program.size):
            moved = max(moved, fabs(program.marginals[i] - centre[i]))
            drift = max(drift, fabs(program.marginals[i] - last[i]))
            fractional |= is_fraction(program, i)
            last[i] = program.marginals[i]
        if from_vertex and moved <= tolerances.HARMLESS_MOVE:
            return SOLVED
        # The result is optimal for scores that are off by moved / scale.
        settled = step > 0 and moved <= slope * scale + tolerances.TIE
        if settled and (not fractional or pushes >= tuning.PUSHES):
            return SOLVED
        if push == tuning.LIGHT_PUSH and drift < tolerances.HARMLESS_MOVE:
            return SOLVED
        if settled:
            push, pushes = tuning.LIGHT_PUSH, pushes + 1
        else:
            push = tuning.STRONG_PUSH if push == tuning.LIGHT_PUSH else 0
        add_centre(program, centre, -1)
        move_centre(program, centre, push, step)
        ratio = 1 if push == tuning.LIGHT_PUSH else min(8.0, tolerances.LINEAR_SCALE / scale)
        scale *= ratio
        rescale(program, ratio)
    return STOPPED


cdef int optimise_linear(
    Program* program, Face* face, Limits limits, double unit, const double* start, Outcome* outcome
) except -1 nogil:
    cdef double* centre = doubles(&program.space.item, program.size)
    fill(centre, program.size, 0)
    if start != NULL:
        memcpy(centre, start, program.size * sizeof(double))
    cdef long long iterations = start_linear(program, centre) if limits.may_restart else 0
    limits.may_restart = False
    cdef int status = take_proximal_steps(program, face, limits, unit, start != NULL, centre, outcome)
    iterations = outcome.iterations = iterations + outcome.iterations
    # The multipliers are those of the linear program only if the centre is the solution.
    if status == SOLVED and limits.with_multipliers:
        add_centre(program, centre, -1)
        add_centre(program, program.marginals, 1)
        status = optimise(program, face, limits, outcome)
        outcome.iterations += iterations
    return status
