"""Lists the structures of a solved item whose engine did not, for a distribution."""


cdef int has_tied_scores(const Program* program, const Face* face) except -1 nogil:
    """Whether two of the face's variables have the same score, by a hash table in which 0 is an empty place."""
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


cdef int suits_peeling(const Program* program, const Face* face) except -1 nogil:
    """On a sparse face of a long sentence, peeling keeps running into lazy rows, and the active set is cheap.

    Under ties an earlier solve may have found fewer tight rows, and only the active set covers any such face.
    """
    cdef const Scope* scope = program.scopes
    if scope.projector != NULL or scope.extra_size:
        return False
    if not scope.lazy or face.size > max(tuning.PEELED_FACE, tuning.PEELED_FACE_PER_WORD * scope.shape.rows):
        return True
    return scope.shape.rows <= tuning.PEELED_WORDS and not has_tied_scores(program, face)


cdef void sharpen(Program* program, const double* known) noexcept nogil:
    cdef const Scope* scope = program.scopes
    cdef int i
    cdef double size = max(largest_size(program.scores, program.size), largest_size(scope.extra, scope.extra_size))
    if size > tolerances.SHARPENED_SCORE:
        return
    rescale(program, tuning.SHARPENING)
    for i in range(program.size):
        if program.positions[i] >= 0:
            program.scores[i] -= (tuning.SHARPENING - 1) * known[program.positions[i]]


cdef int list_by_active_set(Item* item) except -1 nogil:
    """Solve the item again, with the oracle alone.

    With u known, scores of u + c (scores - u) have the same solution for any c. A large one keeps the active set from
    trying structures that are off the face. It also magnifies the error of u, which ties and large scores cannot bear.
    """
    cdef const Program* program = &item.program
    cdef double* known = NULL
    cdef int i
    cdef bint precise = item.outcome.residual + item.outcome.gap < tolerances.RESIDUAL and not program.n_valued
    if item.face.size > tuning.SHARPENED_FACE and precise and not has_tied_scores(program, &item.face):
        known = doubles(&program.space.item, program.input.size)
        for i in range(program.size):
            if program.positions[i] >= 0:
                known[program.positions[i]] = program.marginals[i]
    return attempt(item, True, known)


cdef int list_structures(Item* item) except -1 nogil:
    cdef Program* program = &item.program
    cdef Face* face = &item.face
    cdef int dimension = least_dimension(face)
    cdef double tie = tie_for(program, item.outcome.residual)
    if face.n_cells and face.cells.kind == SPLIT:  # The factor's own solver has listed them.
        return SOLVED
    if suits_peeling(program, face) and peel(program, face, tie, item.request.listing):
        return SOLVED
    if dimension > MAX_VERTICES:
        with gil:
            raise MemoryError(f"the mixture needs over {MAX_VERTICES} structures, the active set's limit")
    return list_by_active_set(item)
