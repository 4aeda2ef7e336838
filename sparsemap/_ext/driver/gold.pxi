"""Checks that the gold structure is one, and finds its extra parts."""


cdef void scale_extra(const Scope* scope, double size, double forbidden, double* extra) noexcept nogil:
    """Scale the extra scores to that size. Forbidden ones become `forbidden` times it."""
    cdef double top = max(largest_size(scope.extra, scope.extra_size), 1 / tolerances.HUGE)
    cdef int i
    for i in range(scope.extra_size):
        extra[i] = size * (scope.extra[i] / top if scope.extra[i] > -INFINITY else forbidden)


cdef int oracle_returns_gold(Program* program, Scope* scope) except -1 nogil:
    """Gold is a structure exactly when the oracle returns it, given a reward on its parts and no others allowed."""
    cdef Arena* arena = &program.space.temp
    cdef Arena mark = arena[0]
    cdef int i, literal, missing = 0, size = scope.shape.rows * scope.shape.cols
    cdef double* scores = doubles(arena, size)
    cdef double* extra = doubles(arena, scope.extra_size)
    cdef int* vertex = ints(arena, scope.shape.width + scope.shape.extra_width)
    cdef bint on
    scale_extra(scope, 0.25 / (scope.shape.extra_width + 1), -2, extra)
    for i in range(size):
        literal = scope.literals[i]
        on = literal != PADDING and (program.input.gold[position_of_literal(literal)] != 0) == (literal >= 0)
        scores[i] = 1 if on else -INFINITY
        missing += on
    if not (<Structure>scope.structure).best(&scope.shape, scores, extra, vertex, take(arena, scope.shape.scratch)):
        return 0
    for i in vertex[:scope.shape.width]:
        missing -= i >= 0
    for i in vertex[scope.shape.width:scope.shape.width + scope.shape.extra_width]:
        if i >= 0:
            scope.extra_marginals[i] -= 1
    arena[0] = mark
    return missing == 0


cdef bint rows_accept_gold(const Program* program, int first_row) noexcept nogil:
    cdef const Entry* entry
    cdef double total, size, term
    cdef int row
    for row in range(first_row, program.matrix.count):
        total = size = 0
        for entry in program.matrix.entries[program.matrix.starts[row]:program.matrix.starts[row + 1]]:
            term = gold_at(&program.input, program.positions[entry.index])
            total, size = total + entry.coefficient * term, size + fabs(entry.coefficient * term) * (term != rint(term))
        if is_broken(program.constraints + row, total, tolerances.GOLD * size):
            return False
    return True


cdef bint gold_is_binary(const Program* program) noexcept nogil:
    cdef int position, bits = 0
    for position in program.positions[program.n_valued:program.size]:
        bits |= program.input.gold[position] if position >= 0 else 0
    return not bits & INVALID


cdef ActiveSet* complete(Scope* scope, const double* gold, const ActiveSet* found) except NULL nogil:
    """The mixture with these parts and the best extra parts, by the method of multipliers; or else `found`."""
    cdef Arena* arena = &found.base.space.item
    cdef int i, _round, size = scope.shape.rows * scope.shape.cols
    cdef double* scores = <double*>memcpy(doubles(arena, size), found.scores, size * sizeof(double))
    cdef double* nearest = doubles(arena, size)
    cdef double error
    cdef ActiveSet* solver = new_active_set(scope, found.base.space, found.base.weights)
    for _round in range(200):
        if solver.base.project(&solver.base, scores, nearest) != SOLVED:
            break
        error = 0
        for i in range(size):
            scores[i], error = scores[i] + (gold[i] - nearest[i]), max(error, fabs(gold[i] - nearest[i]))
        if error <= tolerances.GOLD_COMPLETION * solver.hull.scale:
            return solver
    return <ActiveSet*>found


cdef int hull_holds_gold(Program* program, const Scope* scope) except -1 nogil:
    """For real-valued vertices, any mixture of them passes. Gold is one exactly when it is its own projection."""
    cdef Arena* arena = &program.space.item
    cdef int i, size = scope.shape.rows * scope.shape.cols
    cdef double* gold = doubles(arena, size)
    cdef double* weights = doubles(arena, size)
    cdef double* nearest = doubles(arena, size)
    cdef double top = 0, error = 0
    cdef Scope unscored = scope[0]
    cdef ActiveSet* solver
    cdef Projector* projector = scope.projector
    for i in range(size):
        gold[i] = -INFINITY if scope.literals[i] == PADDING else gold_at(&program.input, scope.literals[i])
        if scope.literals[i] != PADDING and not isfinite(gold[i]):
            return 0
    unscored.extra = doubles(arena, scope.extra_size)
    fill(unscored.extra, scope.extra_size, 0)
    fill(weights, size, 1)
    fill(nearest, size, 0)
    solver = new_active_set(&unscored, program.space, weights)
    # A vertex takes a few steps. A point just outside a large face would take as many as that has dimensions.
    solver.base.limit = 1000
    if projector == NULL or not scope.described or scope.extra_size:
        projector = &solver.base
    projector.project(projector, gold, nearest)
    for i in range(size):
        if gold[i] > -INFINITY:
            top, error = max(top, fabs(nearest[i])), max(error, fabs(nearest[i] - gold[i]))
    if error > tolerances.GOLD * max(top, solver.hull.scale):
        return 0
    if scope.extra_size:
        scale_extra(scope, tolerances.GOLD_EXTRA * solver.hull.scale * solver.hull.scale, -INFINITY, unscored.extra)
        solver = complete(&unscored, nearest, solver)
        solver.form.mix_extra(solver, -1)
    return 1


cdef int accepts_gold(Program* program, Scope* scope, int first_row) except -1 nogil:
    """For the factor that was added last, whose rows start at `first_row`.

    Gold's extra parts are subtracted from the extra marginals. Where its parts leave them open, the best ones count.
    """
    if (<Structure>scope.structure).chooses_padding(scope, program.input.gold):
        return 0
    if (<Structure>scope.structure).valued:
        return hull_holds_gold(program, scope)
    if (<Structure>scope.structure).has_map:
        return oracle_returns_gold(program, scope)
    return rows_accept_gold(program, first_row)
