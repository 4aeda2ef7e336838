"""Builds one item's quadratic program from what its factors ask for."""

from libc.math cimport fabs, frexp, ldexp
from libc.string cimport memcpy, memset

from sparsemap._ext.base.memory cimport Arena, doubles, enlarged, ints, take
from sparsemap._ext.base.vectors cimport splat, store, vectorised
from sparsemap._ext.linalg.sparse cimport Entry, append, close_row, open_matrix, reserve
from sparsemap._ext.model.scope cimport position_of_literal

cdef double RESOLVED = 1e-12  # the engines cannot tell bounds apart that are closer than this


cdef int open_program(Program* program, size_t variables, size_t scopes) except -1 nogil:
    cdef Arena* arena = &program.space.item
    variables += 8  # see claim_run
    program.size = program.n_valued = program.n_blocks = program.n_copies = program.n_scopes = program.n_culprits = 0
    program.scores, program.weights = doubles(arena, variables), doubles(arena, variables)
    program.marginals = doubles(arena, variables)
    program.positions, program.block_of = ints(arena, variables), ints(arena, variables)
    program.scopes = <Scope*>take(arena, scopes * sizeof(Scope))
    program.has_coefficients, program.finest = False, 1
    program.block_room = program.copy_room = program.constraint_room = 0
    return open_matrix(&program.matrix, arena)


cdef vectorised forget_homes(Program* program) noexcept nogil:
    cdef int position, end = 0
    for position in program.positions[:program.size]:
        end = max(end, position + 1)
    memset(program.homes, -1, end * sizeof(int))


cdef void close_program(Program* program) noexcept nogil:
    forget_homes(program)
    program.size = 0


cdef void blame(Program* program, int factor) noexcept nogil:
    cdef int known
    for known in program.culprits[:program.n_culprits]:
        if known == factor:
            return
    if factor >= 0 and program.n_culprits < MAX_CULPRITS:
        program.culprits[program.n_culprits] = factor
        program.n_culprits += 1


cdef inline void* with_room(Program* program, void* array, int count, int* capacity, size_t item) except NULL nogil:
    if count < capacity[0]:
        return array
    capacity[0] = max(64, 2 * count)
    return enlarged(&program.space.item, array, count * item, capacity[0] * item)


cdef Block* open_block(Program* program, BlockKind kind) except NULL nogil:
    program.blocks = <Block*>with_room(program, program.blocks, program.n_blocks, &program.block_room, sizeof(Block))
    program.blocks[program.n_blocks] = Block(
        kind, program.size, program.size, program.factor, 0, 0, 0, 0, False, NULL
    )
    program.n_blocks += 1
    return program.blocks + program.n_blocks - 1


cdef inline int new_variable(Program* program, int position) noexcept nogil:
    """Extends the last block. A copy (position -1) starts with the score 0."""
    cdef int variable = program.size
    cdef double score = 0
    if position >= 0:
        program.homes[position] = variable
        score = input_score(&program.input, position)
    program.scores[variable], program.weights[variable] = score, 1
    program.positions[variable], program.block_of[variable] = position, program.n_blocks - 1
    program.size = program.blocks[program.n_blocks - 1].end = variable + 1
    return variable


cdef inline int home_of(Program* program, int literal) except -1 nogil:
    cdef int position = position_of_literal(literal)
    if program.homes[position] >= 0:
        return program.homes[position]
    if program.n_blocks == 0 or program.blocks[program.n_blocks - 1].kind != BOX:
        open_block(program, BOX).factor = -1
    return new_variable(program, position)


cdef int add_free(Program* program, const int* literals, int n) except -1 nogil:
    cdef int literal
    for literal in literals[:n]:
        if literal != PADDING:
            home_of(program, literal)
    return 0


cdef vectorised claim_run(Program* program, const int* literals, Py_ssize_t n, int* allowed) noexcept nogil:
    """`claim` for consecutive new positions, as vector loops. Leaves `allowed` alone for any others."""
    cdef Input source = program.input
    cdef Py_ssize_t i, lane, first = literals[0], start = program.size
    cdef int* homes = program.homes + first
    cdef double* scores = program.scores + start
    cdef double* weights = program.weights + start
    cdef int* positions = program.positions + start
    cdef int* block_of = program.block_of + start
    cdef int irregular = 0, finite = 0, block = program.n_blocks - 1
    if literals[n - 1] != first + n - 1:
        return
    for i in range(n):
        irregular |= (literals[i] - <int>(first + i)) | (homes[i] + 1)
    if irregular:
        return
    for i in range(n):
        homes[i] = start + i
    # Whole vectors, running over into places that later variables will overwrite.
    for i in range(0, n, 8):
        for lane in range(8):
            positions[i + lane] = first + i + lane
        for lane in range(8):
            block_of[i + lane] = block
        store(weights + i, splat(1))
        store(weights + i + 4, splat(1))
    for i in range(n):
        scores[i] = input_score(&source, first + i)
        finite += scores[i] != -INFINITY
    program.size = program.blocks[block].end = start + n
    allowed[0] = finite


cdef int claim(Program* program, const int* literals, int n) noexcept nogil:
    """Give the last block all of these variables and count those that may be on; or none, and return -1."""
    cdef int literal, variable, allowed = -1, start = program.size
    if literals[0] >= 0:
        claim_run(program, literals, n, &allowed)
        if allowed >= 0:
            return allowed
    allowed = 0
    for literal in literals[:n]:
        if literal == PADDING:
            continue
        if literal < 0 or program.homes[literal] >= 0:
            for variable in range(start, program.size):
                program.homes[program.positions[variable]] = -1
            program.size = start
            return -1
        variable = new_variable(program, literal)
        allowed += program.scores[variable] != -INFINITY
    return allowed


cdef int add_count(Program* program, const int* literals, int n, int lower, int upper) except -1 nogil:
    cdef Block* block
    cdef int allowed
    if lower <= 0 and upper >= n:
        return add_free(program, literals, n)
    block = open_block(program, COUNT)
    block.lower, block.upper = lower, upper
    allowed = claim(program, literals, n)
    if allowed < 0 or block.end == block.start:
        program.n_blocks -= 1
        return add_row(program, literals, NULL, n, lower, upper, INFINITY)
    if allowed < lower:
        blame(program, program.factor)
    return 0


cdef int close_constraint(Program* program, double bound, double lowest, double highest, double leeway) except -1 nogil:
    program.constraints = <Constraint*>with_room(
        program, program.constraints, program.matrix.count, &program.constraint_room, sizeof(Constraint)
    )
    program.constraints[program.matrix.count] = Constraint(bound, lowest, highest, leeway, 0, 0)
    return close_row(&program.matrix, program.factor)


# The open row, in terms of variables.
cdef struct Draft:
    double lower, upper
    double least, most  # of its sum over 0 <= u <= 1
    double leeway
    bint real  # it is not all padding


cdef inline int draft_row(
    Program* program, const int* literals, const double* coefficients, int n, Draft* draft
) except -1 nogil:
    cdef int i, variable
    cdef double coefficient, constant = 0, least = 0, most = 0
    cdef bint real = n == 0
    cdef Entry* entry
    cdef const int* homes = program.homes
    cdef const double* scores = program.scores
    reserve(&program.matrix, n)
    entry = program.matrix.entries + program.matrix.size
    for i in range(n):
        if literals[i] == PADDING:
            continue
        real, variable = True, homes[position_of_literal(literals[i])]
        if variable < 0:
            variable = home_of(program, literals[i])
        coefficient = 1 if coefficients == NULL else coefficients[i]
        if literals[i] < 0:
            constant += coefficient
            coefficient = -coefficient
        if coefficient != 0 and scores[variable] != -INFINITY:
            entry[0] = Entry(variable, coefficient)
            entry += 1
            least += min(coefficient, 0.0)
            most += max(coefficient, 0.0)
            if variable < program.n_valued:
                least, most = -INFINITY, INFINITY
    program.matrix.size = entry - program.matrix.entries
    draft[0] = Draft(draft.lower - constant, draft.upper - constant, least, most, draft.leeway, real)
    return 0


cdef inline int close_draft(Program* program, const Draft* draft, double penalty) except -1 nogil:
    cdef int start = program.matrix.starts[program.matrix.count], length = program.matrix.size - start
    cdef double lower = min(draft.lower, draft.most), upper = max(draft.upper, draft.least)
    cdef bint below, above
    if draft.real and penalty == INFINITY and max(draft.least - draft.upper, draft.lower - draft.most) > draft.leeway:
        blame(program, program.factor)
    if penalty < INFINITY:
        lower, upper = draft.lower, draft.upper
    # A side that 0 <= u <= 1 implies is left out.
    below, above = draft.real and length and lower > draft.least, draft.real and length and upper < draft.most
    if not (below or above):
        program.matrix.size = start
        return 0
    if lower == upper:
        return close_constraint(program, upper, -penalty, penalty, draft.leeway)
    if above:
        close_constraint(program, upper, 0, penalty, draft.leeway)
    if above and below:
        reserve(&program.matrix, length)
        memcpy(program.matrix.entries + program.matrix.size, program.matrix.entries + start, length * sizeof(Entry))
        program.matrix.size += length
    if below:
        close_constraint(program, lower, -penalty, 0, draft.leeway)
    return 0


cdef int add_row(
    Program* program, const int* literals, const double* signs, int n, double lower, double upper, double penalty
) except -1 nogil:
    cdef Draft draft = Draft(lower, upper, 0, 0, 0, False)
    draft_row(program, literals, signs, n, &draft)
    return close_draft(program, &draft, penalty)


cdef inline double inexact_size(double number) noexcept nogil:
    cdef double size = min(fabs(number), 2.0 ** 52)  # all larger numbers are whole
    return size if size != <double><long long>size else 0


cdef int add_weighted_row(
    Program* program, const int* literals, const double* coefficients, int n, double lower, double upper,
    Rounding rounding,
) except -1 nogil:
    cdef double size, terms, inexact = 0, largest = 0, smallest = INFINITY
    cdef Draft draft = Draft(lower, upper, 0, 0, 0, False)
    cdef int exponent, start = program.matrix.size, count = program.matrix.count
    cdef Entry* entry
    draft_row(program, literals, coefficients, n, &draft)
    for entry in program.matrix.entries[start:program.matrix.size]:
        size = fabs(entry.coefficient)
        largest, smallest, inexact = max(largest, size), min(smallest, size), inexact + inexact_size(size)
    # Where the row is tight, the sizes of its terms add up to at most this. A bound out of reach is never tight.
    terms = max(upper if draft.upper <= draft.most else 0, -lower if draft.lower >= draft.least else 0, lower, -upper)
    terms += 2 * min(draft.most, -draft.least)
    size = min(max(inexact_size(lower), inexact_size(upper)), terms)
    draft.leeway = rounding.bounds * size + rounding.coefficients * min(inexact, terms)
    # A power of two keeps sums of whole numbers exact.
    size = frexp(largest, &exponent)
    size = ldexp(1, min(1000, (size == 0.5) - exponent))
    if size != 1:
        for entry in program.matrix.entries[start:program.matrix.size]:
            entry.coefficient *= size
    draft = Draft(
        size * draft.lower, size * draft.upper, size * draft.least, size * draft.most, size * draft.leeway, draft.real
    )
    if program.input.lenient and draft.leeway > RESOLVED:
        draft.lower, draft.upper, draft.leeway = draft.lower - draft.leeway, draft.upper + draft.leeway, RESOLVED
    close_draft(program, &draft, INFINITY)
    if program.matrix.count > count:
        program.has_coefficients, program.finest = True, min(program.finest, size * smallest)
    return 0


cdef int add_copy(Program* program, int literal) except -1 nogil:
    cdef int variable = new_variable(program, -1)
    cdef int original = -1 if literal == PADDING else program.homes[position_of_literal(literal)]
    cdef bint negated = literal < 0 and literal != PADDING, forbidden = True
    if original >= 0:
        forbidden = program.scores[original] == -INFINITY
    if forbidden and not negated:
        program.scores[variable] = -INFINITY
        return 0
    reserve(&program.matrix, 2)
    append(&program.matrix, variable, 1)
    if not forbidden:
        append(&program.matrix, original, 1 if negated else -1)
        program.copies = <Copy*>with_room(program, program.copies, program.n_copies, &program.copy_room, sizeof(Copy))
        program.copies[program.n_copies] = Copy(variable, original, negated)
        program.n_copies += 1
    return close_constraint(program, negated, -INFINITY, INFINITY, 0)


cdef Block* add_solver_block(Program* program, const Scope* scope) except NULL nogil:
    cdef int row, literal, allowed, signs = 0, cols = scope.shape.cols, n = scope.shape.rows * cols
    cdef const int* line
    for literal in scope.literals[:n]:
        signs |= literal
    for literal in scope.literals[:n if signs < 0 else 0]:
        if literal < 0 and literal != PADDING:
            home_of(program, literal)
    open_block(program, SOLVER)
    for row in range(scope.shape.rows):
        allowed, line = -1, scope.literals + row * cols
        if signs >= 0:
            claim_run(program, line, cols, &allowed)
        for literal in line[:cols if allowed < 0 else 0]:
            if literal >= 0 and program.homes[literal] < 0:
                new_variable(program, literal)
            else:
                add_copy(program, literal)
    return program.blocks + program.n_blocks - 1


cdef void share_with_copies(Program* program) noexcept nogil:
    cdef const Copy* copy
    cdef double share
    for copy in program.copies[:program.n_copies]:
        program.weights[copy.original] += 1
    for copy in program.copies[:program.n_copies]:
        if program.weights[copy.original] > 1:
            program.weights[copy.original] = 1 / program.weights[copy.original]
            program.scores[copy.original] *= program.weights[copy.original]
        share = program.weights[copy.variable] = program.weights[copy.original]
        program.scores[copy.variable] = program.scores[copy.original]
        if copy.negated:
            # s u - u^2 / 2 at u = 1 - x is (1 - s) x - x^2 / 2, up to a constant.
            program.scores[copy.variable] = share * program.input.penalised - program.scores[copy.original]
