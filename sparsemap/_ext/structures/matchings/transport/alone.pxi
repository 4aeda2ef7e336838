"""The stages of a lone factor's solve."""


cdef int solve_sums(Sums sums, Program* program, const Scope* scope, Face* face, Effort* effort) except -1 nogil:
    """`Structure.solve_alone`, for a factor that has these sums and no other constraint."""
    cdef Reading item
    cdef Search search
    cdef Plan plan
    cdef Flows flows
    cdef int j, status = read_item(&item, sums, program, scope)
    if status != SOLVED or item.problem.n_rows == 0:
        return status
    open_search(&search, &item.problem, &plan, effort)
    status = find_plan(&search) if program.input.penalised else find_vertex(&search)
    if status != SOLVED:
        return status
    settle_flows(&search, &flows)
    write_plan(&item, &flows, program)
    write_face(&item, &flows, face)
    effort.iterations = search.steps
    for j in range(item.problem.n_cols):
        effort.overshoot += flows.prices[j] * (flows.columns[j].total - item.problem.masses[j])
    return SOLVED
