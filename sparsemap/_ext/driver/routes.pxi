"""Takes one item through the routes that suit it, in turn."""


cdef int solve_item(Item* item) except -1 nogil:
    """The program comes in closed, with its input, and is left open with the solution. Returns a Status."""
    cdef const Program* program = &item.program
    cdef bint has_oracle = (<Problem>item.request.problem).has_oracle
    cdef int status = attempt(item, has_oracle and not program.input.penalised, NULL)
    if status == STOPPED and has_oracle and program.scopes.projector != NULL and program.scopes.projector.declined:
        item.request.declined = True
        status = attempt(item, False, NULL)
    # Newton's method leaves a lone factor to the active set when that looks faster.
    if status == STOPPED and item.request.limit < 0 and has_oracle and program.scopes.projector == NULL:
        status = attempt(item, True, NULL)
    if status == SOLVED and item.request.listing.wanted and program.size and program.scopes.described:
        status = list_structures(item)
    return status
