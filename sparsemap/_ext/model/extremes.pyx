"""Screens scores, and softens fills. The contract is in extremes.pxd."""

from libc.math cimport NAN, fabs

from sparsemap._ext.base cimport tuning
from sparsemap._ext.base.arrays cimport read
from sparsemap._ext.base.memory cimport doubles, take
from sparsemap._ext.base.vectors cimport largest, vectorised
from sparsemap._ext.model.program cimport Constraint, gold_at, without_overflow
from sparsemap._ext.model.scope cimport OUT_OF_RANGE, SOLVED
from sparsemap._ext.model.structure cimport Structure


cdef vectorised count_extreme(const double* scores, Py_ssize_t n, long long* count) noexcept nogil:
    cdef Py_ssize_t i
    cdef long long total = 0
    for i in range(n):
        total += (not fabs(scores[i]) <= tolerances.MODERATE) & (scores[i] != -INFINITY)
    count[0] = total


cdef vectorised count_high(const double* scores, Py_ssize_t n, long long* count) noexcept nogil:
    """NaN counts too."""
    cdef Py_ssize_t i
    cdef long long total = 0
    for i in range(n):
        total += not scores[i] <= tolerances.MODERATE
    count[0] = total


cdef int screen(Extremes* self, const double* scores, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef long long extreme, high = 0
    count_extreme(scores, n, &extreme)
    if extreme:
        count_high(scores, n, &high)
    if high:
        for i in range(n):
            if not scores[i] <= tolerances.LARGEST_SCORE:
                return i
    self.low |= extreme > high
    self.high |= high > 0
    return -1


cdef vectorised read_extra(const Scope* scope, const Input* source, double* extra) noexcept nogil:
    cdef Input given = source[0]
    cdef const int* positions = scope.extra_positions
    cdef Py_ssize_t i, n = scope.extra_size, first = positions[0] - given.size
    cdef int irregular = 0
    for i in range(n):
        irregular |= positions[i] ^ <int>(positions[0] + i)
    if irregular:
        for i in range(n):
            extra[i] = given.coldness * without_overflow(read(given.extra, positions[i] - given.size))
    else:
        for i in range(n):
            extra[i] = given.coldness * without_overflow(read(given.extra, first + i))


cdef int load_extra(Extremes* self, Scope* scope, const Input* source, Arena* arena) except -2 nogil:
    cdef double* extra = doubles(arena, scope.extra_size)
    cdef int i
    if scope.extra_size:
        read_extra(scope, source, extra)
    scope.extra = extra
    if screen(self, extra, scope.extra_size) < 0:
        return -1
    for i in range(scope.extra_size):
        if (<Structure>scope.structure).pads_extra(scope, i):
            extra[i] = -INFINITY
    i = screen(self, extra, scope.extra_size)
    return scope.extra_positions[i] if i >= 0 else -1


cdef vectorised find_largest_ordinary(const double* scores, Py_ssize_t n, double* size) noexcept nogil:
    cdef double[256] sizes  # a maximum becomes vector code only over numbers that are in memory
    cdef Py_ssize_t i, start, count
    for start in range(0, n, 256):
        count = min(n - start, 256)
        for i in range(count):
            sizes[i] = fabs(scores[start + i]) if scores[start + i] >= -tolerances.MODERATE else 0
        size[0] = max(size[0], largest(sizes, count))


cdef vectorised mark(const double* scores, Py_ssize_t n, char* marks) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        marks[i] = is_fill(scores[i])


cdef vectorised soften(double* scores, Py_ssize_t n, double stand_in) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        scores[i] = stand_in if is_fill(scores[i]) else scores[i]


cdef int soften_fills(
    Extremes* self, double* scores, Py_ssize_t n, Scope* scopes, int n_scopes, double parts, double penalty,
    Arena* arena,
) except -1 nogil:
    """Two solutions differ in at most `parts` places, and `penalty` bounds the slope of the rest of the objective."""
    cdef const Scope* scope
    cdef double weight, size = 0
    find_largest_ordinary(scores, n, &size)
    for scope in scopes[:n_scopes]:
        find_largest_ordinary(scope.extra, scope.extra_size, &size)
    weight = 4 * (size + penalty or 1) * (parts + 1)
    self.fills, self.stand_in = <char*>take(arena, n), -min(weight, tolerances.MODERATE)
    self.outweighs = weight <= tolerances.MODERATE
    mark(scores, n, self.fills)
    soften(scores, n, self.stand_in)
    for scope in scopes[:n_scopes]:
        soften(scope.extra, scope.extra_size, self.stand_in)
    return 0


cdef int soften_for_oracle(Extremes* self, double* scores, Scope* scope, Arena* arena) except -1 nogil:
    if self.high:
        return OUT_OF_RANGE
    if self.low:
        soften_fills(
            self, scores, scope.shape.rows * scope.shape.cols, scope, 1,
            (<Structure>scope.structure).largest_exchange(&scope.shape), 0, arena,
        )
    return SOLVED


cdef bint are_shifted(const double* scores, Py_ssize_t n) noexcept nogil:
    """Whether all finite scores are as low as fills but differ, as they do after a large negative shift."""
    cdef double score, top = largest(scores, n)
    if is_fill(top):
        for score in scores[:n]:
            if -INFINITY < score < top:
                return True
    return False


cdef int soften_program(Extremes* self, Program* program, bint alone) except -1 nogil:
    if self.high or not self.low:
        return OUT_OF_RANGE if self.high else SOLVED
    cdef const Scope* scope = program.scopes
    cdef Constraint* constraint
    cdef double margin = program.input.margin * program.input.coldness
    cdef double parts = (<Structure>scope.structure).largest_exchange(&scope.shape) if alone else INFINITY
    cdef bint bounded = parts < INFINITY
    cdef int i
    # A fill on a part that can be negative is a bonus.
    if program.n_valued and not bounded:
        return OUT_OF_RANGE
    if program.lower != NULL:
        for i in range(program.size):
            if is_fill(program.scores[i]) and program.lower[i] < 0:
                return OUT_OF_RANGE
    # The multiplier of a bound would balance the stand-in.
    for i in range(program.n_tracked):
        if program.tracked[i].variable >= 0 and is_fill(program.scores[program.tracked[i].variable]):
            return OUT_OF_RANGE
    # One stand-in would make all structures tie, which is the active set's slowest case.
    if alone and scope.projector != NULL and are_shifted(program.scores, program.size):
        return OUT_OF_RANGE
    soften_fills(
        self, program.scores, program.size, program.scopes, program.n_scopes,
        parts if bounded else tuning.TYPICAL_EXCHANGE / program.finest, program.input.penalised + margin,
        &program.space.item,
    )
    # The weights of pairs have gone into rows and into other scores, and a margin on real values has no bound.
    if not bounded or (scope.extra_size and scope.projector == NULL) or (margin and program.n_valued):
        self.outweighs = False
    for constraint in program.constraints[:program.matrix.count]:
        if -self.stand_in < constraint.highest < INFINITY:
            constraint.highest = -self.stand_in
    if self.outweighs and margin:
        for i in range(program.size):
            if self.fills[i]:
                program.scores[i] += margin * (1 - gold_at(&program.input, program.positions[i]))
    # So far the extra marginals are those of gold, which will later cancel against the solution's.
    note_extra_marginals(self, program)
    return SOLVED


cdef void note_extra_marginals(Extremes* self, const Program* program) noexcept nogil:
    cdef const Scope* scope
    cdef double score
    cdef int i
    for scope in program.scopes[:program.n_scopes]:
        for i in range(scope.extra_size):
            if scope.extra_marginals[i] != 0:
                score = read(program.input.extra, scope.extra_positions[i] - program.input.size)
                self.in_use |= is_fill(without_overflow(score) * program.input.coldness)


cdef void note_marginals(Extremes* self, const Program* program) noexcept nogil:
    cdef int i, used = 0
    if self.fills != NULL:
        for i in range(program.size):
            used |= self.fills[i] & (program.marginals[i] != 0)
        self.in_use |= used
        note_extra_marginals(self, program)


cdef void note_vertex(Extremes* self, const Scope* scope, const int* vertex) noexcept nogil:
    cdef int part, width = scope.shape.width
    if self.fills != NULL:
        for part in vertex[:width]:
            self.in_use |= part >= 0 and self.fills[part] != 0
        for part in vertex[width:width + scope.shape.extra_width]:
            self.in_use |= part >= 0 and scope.extra[part] == self.stand_in


cdef double common_fill(
    const Extremes* self, const Input* source, const int* positions, Py_ssize_t n, const Scope* scope
) noexcept nogil:
    cdef double score, lowest = INFINITY, highest = -INFINITY
    cdef Py_ssize_t i
    if not self.outweighs:
        return NAN
    for i in range(n):
        if self.fills[i]:
            score = read(source.scores, positions[i])
            lowest, highest = min(lowest, score), max(highest, score)
    for i in range(scope.extra_size):
        score = read(source.extra, scope.extra_positions[i] - source.size)
        if scope.extra[i] > -INFINITY and is_fill(without_overflow(score) * source.coldness):
            lowest, highest = min(lowest, score), max(highest, score)
    return lowest if lowest == highest else NAN
