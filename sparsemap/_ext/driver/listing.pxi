"""Lists the structures of a solved item whose engine did not, for a distribution."""


cdef int suits_peeling(const Program* program, const Face* face) except -1 nogil:
    """On a sparse face of a long sentence, peeling keeps running into lazy rows, and the active set is cheap.

    Under ties an earlier solve may have found fewer tight rows, and only the active set covers any such face.
    """
    cdef const Scope* scope = program.scopes
    if scope.projector != NULL or scope.extra_size:
        return False
    if not scope.lazy or face.size > max(500, 8 * scope.shape.rows):
        return True
    return scope.shape.rows <= 36 and not has_tied_scores(program, face)


cdef void sharpen(Program* program, const double* known) noexcept nogil:
    cdef const Scope* scope = program.scopes
    cdef int i
    if max(largest_size(program.scores, program.size), largest_size(scope.extra, scope.extra_size)) > 1e4:
        return
    rescale(program, 50)
    for i in range(program.size):
        program.scores[i] -= (50 - 1) * known[program.positions[i]] if program.positions[i] >= 0 else 0


cdef int list_by_active_set(Item* item) except -1 nogil:
    """Solve the item again, with the oracle alone.

    With u known, scores of u + c (scores - u) have the same solution for any c. A large one keeps the active set from
    trying structures that are off the face. It also magnifies the error of u, which ties and large scores cannot bear.
    """
    cdef const Program* program = &item.program
    cdef double* known = NULL
    cdef int i
    cdef bint precise = item.outcome.residual + item.outcome.gap < tolerances.RESIDUAL and not program.n_valued
    if item.face.size > 50 and precise and not has_tied_scores(program, &item.face):
        known = doubles(&program.space.item, program.input.size)
        for i in range(program.size):
            if program.positions[i] >= 0:
                known[program.positions[i]] = program.marginals[i]
    return attempt(item, True, known)


cdef int list_structures(Item* item) except -1 nogil:
    cdef Program* program = &item.program
    cdef Face* face = &item.face
    cdef int dimension = face.size - face.n_cells - face.matrix.count
    if suits_peeling(program, face) and peel(program, face, tie_for(program, item.outcome.residual), item.request.listing):
        return SOLVED
    if dimension > MAX_VERTICES:
        with gil:
            raise MemoryError(f"the mixture needs over {MAX_VERTICES} structures, the active set's limit")
    return list_by_active_set(item)
