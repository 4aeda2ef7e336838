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

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        return describe_pairs(program, scope, 2)

    cdef int finish_extra(self, Program* program, Scope* scope, Face* face, const int* slots) except -1 nogil:
        return finish_pairs(program, scope, 2, face, slots)
