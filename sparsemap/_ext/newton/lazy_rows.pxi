"""Finds lazy rows that are violated, or tight by coincidence."""

# Lazy rows are added only once they are violated. Under tied scores one can be tight without ever having been so,
# and the face would then have directions that leave the polytope both ways.


cdef double PROBE = 3e-8  # a violation that it hides is too small to matter
cdef double TIGHT = 2e-9
cdef double FLOW_ROUNDING = 1e-11  # of a flow


cdef int add_violated(Program* program, double slack, bint* at_risk=NULL) except -1 nogil:
    cdef int before = program.matrix.count
    cdef Scope* scope
    for scope in program.scopes[:program.n_scopes]:
        if scope.lazy:
            program.factor = scope.factor
            if (<Structure>scope.structure).add_violated(program, scope, slack) and at_risk != NULL:
                at_risk[0] = True
    return program.matrix.count > before or program.n_culprits > 0


cdef int has_tied_scores(const Program* program, const Face* face) except -1 nogil:
    """By a hash table in which 0 is an empty place."""
    cdef size_t at, count = face.size, room = 2 * count + 1
    cdef Bits* seen = <Bits*>memset(take(&program.space.temp, room * sizeof(Bits)), 0, room * sizeof(Bits))
    cdef Bits bits
    cdef double score
    cdef int position
    for position in face.positions[:count]:
        if 0 <= position < program.input.size:
            score = read(program.input.scores, position)
            memcpy(&bits, &score, sizeof(Bits))
            bits = ~bits
            at = (bits * 0x9E3779B97F4A7C15ULL >> 32) * room >> 32
            while seen[at]:
                if seen[at] == bits:
                    return 1
                at = at + 1 if at + 1 < room else 0
            seen[at] = bits
    return 0


cdef inline int variable_at(const Program* program, int position) noexcept nogil:
    return program.homes[position] if 0 <= position < program.input.size else -1


cdef int probe(Program* program, const Face* face, double slack) except -1 nogil:
    """Add the lazy rows that a small random step along the face violates, and return whether there are any."""
    cdef double amplification
    cdef double* step = random_direction(face, program.space, 0, &amplification)
    cdef double* marginals = program.marginals
    cdef int* variables = ints(&program.space.temp, face.size)
    cdef int i, variable, found
    for i in range(face.size):
        variable = variables[i] = variable_at(program, face.positions[i])
        if variable >= 0:
            step[i], marginals[variable] = marginals[variable], marginals[variable] + PROBE * step[i]
    found = add_violated(program, slack)
    for i in range(face.size):
        if variables[i] >= 0:
            marginals[variables[i]] = step[i]
    return found


cdef int add_tight_rows(Program* program, Face* face, double residual) except -1 nogil:
    cdef int* slots
    cdef int i, first = program.matrix.count, n_rows = -1, dimensions = face.size
    cdef double total, slack = max(FLOW_ROUNDING, 4 * residual)
    cdef double ignored = slack
    # Each round takes at least one dimension from the face.
    while dimensions >= 0 and face.matrix.count > n_rows and probe(program, face, ignored):
        dimensions -= 1
        slots = <int*>memset(ints(&program.space.temp, program.size + 1), -1, (program.size + 1) * sizeof(int)) + 1
        for i in range(face.size):
            slots[variable_at(program, face.positions[i])] = i
        n_rows = face.matrix.count
        for i in range(first, program.matrix.count):
            total = row_dot(&program.matrix, i, program.marginals)
            if is_broken(program.constraints + i, total, max(TIGHT, slack)):
                return 1
            if fabs(total - program.constraints[i].bound) <= max(TIGHT, slack):
                add_row_face(program, i, face, slots)
                # A row that is violated by a rounding error would be found again at every step.
                if is_broken(program.constraints + i, total, ignored / 2):
                    ignored = 2 * fabs(total - program.constraints[i].bound)
        first = program.matrix.count
    return program.n_culprits > 0
