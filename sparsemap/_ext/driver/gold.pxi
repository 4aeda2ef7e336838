"""Checks that the gold structure is one, and finds its extra parts."""


cdef vectorised scale_extra(const Scope* scope, double size, double forbidden, double* extra) noexcept nogil:
    """Scale the extra scores to that size. Forbidden ones become `forbidden` times it."""
    cdef const double* given = scope.extra
    cdef Py_ssize_t i, n = scope.extra_size
    cdef double inverse
    for i in range(n):
        extra[i] = fabs(given[i]) if given[i] > -INFINITY else 0
    inverse = 1 / max(largest(extra, n), 1 / tolerances.HUGE)
    for i in range(n):
        extra[i] = size * (given[i] * inverse if given[i] > -INFINITY else forbidden)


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


cdef inline double gold_error(const Input* source, double size) noexcept nogil:
    """Fractional gold has been rounded, and may come from a solver."""
    return source.gold_rounding * size + tolerances.NEARLY_WHOLE


cdef bint bounds_accept_gold(const Program* program, int first) noexcept nogil:
    """For the variables from `first` on. A forbidden one is left to the check that can name it."""
    cdef double value, error
    cdef int i
    for i in range(first, program.size):
        if program.blocks[program.block_of[i]].kind == BOX:
            value = gold_at(&program.input, program.positions[i])
            if not isfinite(value):
                return False
            error = gold_error(&program.input, fabs(value))
            if not lower_of(program, i) - error <= value <= upper_of(program, i) + error:
                if program.scores[i] > -INFINITY:
                    return False
    return True


cdef bint rows_accept_gold(const Program* program, int first_row) noexcept nogil:
    cdef const Entry* entry
    cdef double total, size, term
    cdef bint whole
    cdef int row
    for row in range(first_row, program.matrix.count):
        total, size, whole = 0, 0, True
        for entry in program.matrix.entries[program.matrix.starts[row]:program.matrix.starts[row + 1]]:
            term = gold_at(&program.input, program.positions[entry.index])
            total, size = total + entry.coefficient * term, size + fabs(entry.coefficient * term)
            whole &= term == rint(term)
        if is_broken(program.constraints + row, total, 0 if whole else gold_error(&program.input, size)):
            return False
    return True


cdef bint is_fractional(const Program* program, const Scope* scope) noexcept nogil:
    cdef int literal
    if program.input.gold_values != NULL:
        for literal in scope.literals[:scope.shape.rows * scope.shape.cols]:
            if literal != PADDING and program.input.gold[position_of_literal(literal)] == INVALID:
                return True
    return False


cdef bint gold_is_in_range(const Program* program) noexcept nogil:
    cdef int position, bits = 0
    if program.input.gold_values != NULL:
        return bounds_accept_gold(program, 0)
    for position in program.positions[:program.size]:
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


cdef inline double gold_of(const Input* source, int literal) noexcept nogil:
    return gold_at(source, literal) if literal >= 0 else 1 - gold_at(source, ~literal)


cdef int hull_holds_gold(Program* program, const Scope* scope) except -1 nogil:
    """Where gold may be fractional, any mixture passes. Gold is one exactly when it is its own projection."""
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
        gold[i] = -INFINITY if scope.literals[i] == PADDING else gold_of(&program.input, scope.literals[i])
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
    if error > program.input.gold_rounding * max(top, solver.hull.scale):
        return 0
    if scope.extra_size:
        scale_extra(scope, tolerances.GOLD_EXTRA * solver.hull.scale * solver.hull.scale, -INFINITY, unscored.extra)
        solver = complete(&unscored, nearest, solver)
        solver.form.mix_extra(solver, -1)
    return 1


cdef inline bint has_only_rows(const Scope* scope) noexcept nogil:
    return scope.projector == NULL and not scope.lazy and not scope.extra_size


cdef int accepts_gold(Program* program, Scope* scope, int first_variable, int first_row) except -1 nogil:
    """For the factor that was added last, whose new variables and rows start at these.

    Gold's extra parts are subtracted from the extra marginals. Where its parts leave them open, the best ones count.
    """
    if (<Structure>scope.structure).chooses_padding(scope, program.input.gold):
        return 0
    if not (<Structure>scope.structure).has_map or (<Structure>scope.structure).valued and has_only_rows(scope):
        return bounds_accept_gold(program, first_variable) and rows_accept_gold(program, first_row)
    if (<Structure>scope.structure).valued or is_fractional(program, scope):
        return hull_holds_gold(program, scope)
    return oracle_returns_gold(program, scope)
