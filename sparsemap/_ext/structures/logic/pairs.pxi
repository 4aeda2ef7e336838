"""Pairs of variables, one in each row, with an extra part that is on when both are."""

cdef double[2] DIFFERENCE = [1, -1]


cdef inline void add_term(const Program* program, Face* face, const int* slots, int literal) noexcept nogil:
    cdef int slot = -1 if literal == PADDING else slots[program.homes[position_of_literal(literal)]]
    if slot >= 0:
        append(&face.lifts, slot, 1 if literal >= 0 else -1)


cdef int describe_pairs(Program* program, Scope* scope, int stride) except -1 nogil:
    cdef const int* pair
    cdef double weight
    cdef int i
    add_free(program, scope.literals, scope.shape.rows * scope.shape.cols)
    for i in range(scope.extra_size):
        pair, weight = scope.literals + stride * i, scope.extra[i]
        if weight < 0:
            add_row(program, pair, NULL, 2, -INFINITY, 1, -weight)
        elif weight > 0 and pair[0] != PADDING:
            # min(left, right) = left - max(0, left - right)
            program.scores[program.homes[position_of_literal(pair[0])]] += weight if pair[0] >= 0 else -weight
            add_row(program, pair, DIFFERENCE, 2, -INFINITY, 0, weight)
    return 1


cdef int finish_pairs(Program* program, Scope* scope, int stride, Face* face, const int* slots) except -1 nogil:
    cdef const int* pair
    cdef double left, right
    cdef int i
    reserve(&face.lifts, 2 * scope.extra_size)
    for i in range(scope.extra_size):
        pair = scope.literals + stride * i
        left, right = literal_value(program, pair[0]), literal_value(program, pair[1])
        if scope.extra[i] >= 0:
            scope.extra_marginals[i] += min(left, right)
            add_term(program, face, slots, pair[right < left])
        elif left + right > 1 + tolerances.TIE and scope.extra[i] > -INFINITY:  # rounding times a fill is not small
            scope.extra_marginals[i] += left + right - 1
            add_term(program, face, slots, pair[0])
            add_term(program, face, slots, pair[1])
        if face.lifts.size > face.lifts.starts[face.lifts.count]:
            close_row(&face.lifts, scope.extra_positions[i])
    return 0


cdef vectorised find_plain(const int* literals, Py_ssize_t n, bint* plain) noexcept nogil:
    """Whether no literal is negated or padding."""
    cdef int literal, bits = 0
    for literal in literals[:n]:
        bits |= literal
    plain[0] = bits >= 0


cdef vectorised list_attracting(const Scope* scope, int* pairs, int* count) noexcept nogil:
    """Those whose weight is not negative."""
    count[0] = list_above(scope.extra, 0, scope.extra_size, -DBL_MIN, pairs)


cdef void bound_marginals(
    const Scope* scope, const Input* source, int* attracting, int count, double* bounds
) noexcept nogil:
    """Upper bounds, which are negative for variables that stay off. Gold's variables get at least a half.

    A variable gains at most the positive weights of its pairs, and nothing from a partner that stays off.
    """
    cdef const int* literals = scope.literals
    cdef int i, pair, kept, _round
    cdef double score
    for _round in range(tuning.PAIR_BOUND_ROUNDS):
        for i in range(source.size):
            score = input_score(source, i)
            bounds[i] = score + tolerances.ACCURACY * (1 + fabs(score)) if score != -INFINITY else score
        for pair in attracting[:count]:
            score = scope.extra[pair] * (1 + tolerances.ACCURACY)
            bounds[literals[2 * pair]] += score
            bounds[literals[2 * pair + 1]] += score
        for i in range(source.size):
            score = -1 if bounds[i] < 0 else min(bounds[i], 1.0)
            bounds[i] = max(score, 0.5) if source.gold != NULL and source.gold[i] else score
        kept = 0
        for pair in attracting[:count]:
            attracting[kept] = pair
            kept += (bounds[literals[2 * pair]] >= 0) & (bounds[literals[2 * pair + 1]] >= 0)
        count = kept


cdef int drop_idle_pairs(Scope* scope, const Input* source, Arena* arena) except -1 nogil:
    """Keep the pairs that the solution or gold may have on. Where most labels are off, those are few."""
    cdef int* literals = scope.literals
    cdef const double* weights = scope.extra
    cdef const int* positions = scope.extra_positions
    cdef int* kept = ints(arena, scope.extra_size)
    cdef double* bounds = doubles(arena, source.size)
    cdef double left, right
    cdef bint repels
    cdef int i, count
    list_attracting(scope, kept, &count)
    bound_marginals(scope, source, kept, count, bounds)
    # A pair that repels is on only as far as its marginals add up to more than one. The order stays as it is, since
    # sweeps take far longer if all the pairs that attract come first.
    count = 0
    for i in range(scope.extra_size):
        left, right, kept[count] = bounds[literals[2 * i]], bounds[literals[2 * i + 1]], i
        repels = weights[i] <= -DBL_MIN
        count += (min(left, right) >= 0) & ((left + right >= 1) | (not repels))
    scope.literals, scope.extra, scope.extra_positions = ints(arena, 2 * count), doubles(arena, count), kept
    for i in range(count):
        memcpy(scope.literals + 2 * i, literals + 2 * kept[i], 2 * sizeof(int))
        scope.extra[i], kept[i] = weights[kept[i]], positions[kept[i]]
    scope.shape.rows = scope.extra_size = count
    return 0


cdef class PairOracle(Structure):
    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        drop_padded_rows(scope, real, 2)

    cdef int locate_extra(self, const Scope* scope, int array, int start, int size, int* positions) noexcept nogil:
        return locate_by_row(scope, 0, start, size, positions)

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width, shape.extra_width = 2 * shape.rows, shape.rows

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int i, better
        for i in range(shape.rows):
            better = 2 * i + (scores[2 * i + 1] > scores[2 * i])
            if scores[2 * i] + scores[2 * i + 1] + extra[i] > max(scores[better], 0.0):
                vertex[2 * i], vertex[2 * i + 1], vertex[shape.width + i] = 2 * i, 2 * i + 1, i
            else:
                vertex[2 * i], vertex[2 * i + 1], vertex[shape.width + i] = better if scores[better] > 0 else -1, -1, -1
        return 1

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        cdef int part
        cdef double other
        for part in range(shape.width):
            other = scores[part ^ 1]
            regrets[part] = fabs(scores[part] + max(other + extra[part // 2], 0.0) - max(other, 0.0))
        return 0

    cdef int prune_in_graph(self, Scope* scope, const Input* source, Arena* arena) except -1 nogil:
        cdef bint plain
        find_plain(scope.literals, 2 * scope.shape.rows, &plain)
        if plain and source.gold_values == NULL:
            drop_idle_pairs(scope, source, arena)
            self.measure(&scope.shape)
        return scope.shape.rows > 0

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        return describe_pairs(program, scope, 2)

    cdef int finish_extra(self, Program* program, Scope* scope, Face* face, const int* slots) except -1 nogil:
        return finish_pairs(program, scope, 2, face, slots)
