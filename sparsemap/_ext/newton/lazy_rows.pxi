"""Finds lazy rows: those that a factor has too many of to list, and adds only once they are violated.

Under tied scores a lazy row can be tight without ever having been violated. The face would then have directions that
leave the polytope both ways, so a small step along the face looks for such rows.
"""


cdef int add_lazy_rows(Program* program, double slack, bint* at_risk=NULL) except -1 nogil:
    cdef int before = program.matrix.count
    cdef Scope* scope
    for scope in program.scopes[:program.n_scopes]:
        if scope.lazy:
            program.factor = scope.factor
            if (<Structure>scope.structure).add_violated(program, scope, slack) and at_risk != NULL:
                at_risk[0] = True
    return program.matrix.count > before or program.n_culprits > 0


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
            step[i], marginals[variable] = marginals[variable], marginals[variable] + tolerances.PROBE_STEP * step[i]
    found = add_lazy_rows(program, slack)
    for i in range(face.size):
        if variables[i] >= 0:
            marginals[variables[i]] = step[i]
    return found


cdef int add_tight_rows(Program* program, Face* face, double residual) except -1 nogil:
    cdef int* slots
    cdef int i, first = program.matrix.count, n_rows = -1, dimensions = face.size
    cdef double total, slack = max(tolerances.FLOW_ROUNDING, 4 * residual)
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
            if is_broken(program.constraints + i, total, max(tolerances.TIGHT_ROW, slack)):
                return 1
            if fabs(total - program.constraints[i].bound) <= max(tolerances.TIGHT_ROW, slack):
                add_row_face(program, i, face, slots)
                # A row that is violated by a rounding error would be found again at every step.
                if is_broken(program.constraints + i, total, ignored / 2):
                    ignored = 2 * fabs(total - program.constraints[i].bound)
        first = program.matrix.count
    return program.n_culprits > 0
