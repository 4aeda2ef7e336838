"""Linear programs by the proximal point method: penalise the distance to the last solution until it stays put.

That takes finitely many quadratic solves, each started from the multipliers of the last.
"""


cdef double COLDEST = 4096  # the most that scores of typical size are scaled to
cdef double LIGHT = 1e-3, STRONG = 4
cdef double CONFIRMED = 1e-7  # how far one step may move the simplex method's vertex
cdef int MAX_PUSHES = 8
cdef int MAX_STEPS = 60  # a solution that still creeps along a nearly level edge is left to the simplex method


cdef inline bint is_fraction(double marginal) noexcept nogil:
    return 1e-6 < marginal < 1 - 1e-6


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
        if 1e-12 * largest < fabs(score) < INFINITY:
            sizes[i] = fabs(score)
            i += 1
    return max(ranked(sizes, i, i - 1 - i // 4, sizes), 1e-3 * top, 1e-5 * largest) if i else 1


cdef double normalise(Program* program) except -1 nogil:
    cdef double unit = typical_score(program)
    rescale(program, 1 / unit)
    return unit


cdef int optimise_linear(
    Program* program, Face* face, Limits limits, double unit, const double* start, Outcome* outcome
) except -1 nogil:
    cdef double* centre = doubles(&program.space.item, 2 * <size_t>program.size)
    cdef double* last = centre + program.size
    cdef double moved, drift, push, ratio, strength = 0, scale = 1, slope = 1e-10 / max(1.0, unit / 100)
    cdef bint settled, sliding = False
    cdef long long iterations = 0
    cdef int i, status, step, fractional, pushes = 0
    for i in range(program.size):
        centre[i] = last[i] = 0 if start == NULL else start[i]
        program.scores[i] += program.weights[i] * centre[i]
    for step in range(MAX_STEPS):
        status = optimise(program, face, limits, outcome)
        limits.iterations -= outcome.iterations
        iterations = outcome.iterations = iterations + outcome.iterations
        if status != SOLVED:
            return status
        moved = drift = fractional = 0
        for i in range(program.size):
            moved = max(moved, fabs(program.marginals[i] - centre[i]))
            drift = max(drift, fabs(program.marginals[i] - last[i]))
            fractional += is_fraction(program.marginals[i])
            last[i] = program.marginals[i]
        if start != NULL and moved <= CONFIRMED:
            return SOLVED
        # The result is optimal for scores that are off by moved / scale.
        settled = step > 0 and moved <= slope * scale + 1e-9
        # Under ties a fractional optimum can be the middle of a face with integral corners. A light random push
        # shows whether it can move at all, and strong ones then find a corner.
        if (settled and (fractional == 0 or pushes >= MAX_PUSHES)) or (strength == LIGHT and drift < 1e-7):
            return SOLVED
        if settled:
            strength, pushes = LIGHT, pushes + 1
        else:
            strength = STRONG if strength == LIGHT else 0
        # Along a nearly level edge. A plain step follows, since the way back from overshooting looks the same.
        sliding = not sliding and strength == 0 and scale == COLDEST and moved < 0.1
        for i in range(program.size):
            program.scores[i] -= program.weights[i] * centre[i]
            push = 0
            if strength and is_fraction(program.marginals[i]):
                push = strength * noise(i, step)
            elif strength == STRONG:
                push = 4 * STRONG * (program.marginals[i] - 0.5)  # holds what is already integral
            elif sliding:
                push = (program.marginals[i] - centre[i]) / moved
            centre[i] = program.marginals[i] + push
        ratio = 1 if strength == LIGHT else min(8.0, COLDEST / scale)
        scale *= ratio
        rescale(program, ratio)
        for i in range(program.size):
            program.scores[i] += program.weights[i] * centre[i]
    return STOPPED
