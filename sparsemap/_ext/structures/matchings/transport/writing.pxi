"""Turns a solved transport problem into marginals."""


# The solution, in the caller's units.
cdef struct Flows:
    Support support  # without the cells that are in use only by rounding
    double* amounts  # for each of its cells
    Column* columns
    double* prices  # of the problem's nodes
    char* tight  # whether each one's sum is at its mass


cdef int settle_row(const Search* search, Flows* flows, Py_ssize_t i, double tie, double* full) except -1 nogil:
    """Put the flows within `tie` of a bound on it, and scale the others to meet the row's sum exactly."""
    cdef const Transport* problem = search.problem
    cdef const Plan* plan = search.plan
    cdef Py_ssize_t j, k, n_free = 0, n_full = 0, m = problem.n_cols, start = flows.support.starts[i]
    cdef const double* scores = problem.scores + i * m
    cdef const double* capacities = NULL
    cdef int* columns = flows.support.columns + start
    cdef double* amounts = flows.amounts + start
    cdef double flow, ratio, total = 0, top = -INFINITY, left = problem.masses[m + i], coldness = 1 / plan.heat
    cdef int best = -1
    if problem.capacities != NULL:
        capacities = problem.capacities + i * problem.capacity_stride
    for j in plan.support.columns[plan.support.starts[i]:plan.support.starts[i + 1]]:
        flow = ((scores[j] - plan.prices[j]) - plan.prices[m + i]) * coldness
        if capacities != NULL and flow >= max(capacities[j] - tie, capacities[j] / 2):
            plan.candidates[n_full], full[n_full], n_full, left = j, capacities[j], n_full + 1, left - capacities[j]
        elif flow > tie:
            columns[n_free], amounts[n_free], n_free, total = j, flow, n_free + 1, total + flow
        elif flow > top:
            best, top = j, flow
    flows.tight[m + i] = plan.prices[m + i] > plan.floors[m + i] or total >= left - 10 * tie
    if n_free == n_full == 0 and best >= 0 and not problem.open_rows:  # The whole mass is under the tie.
        columns[0], n_free = best, 1
    if flows.tight[m + i] and n_free == 1:
        amounts[0] = max(left, 0.0)
    elif flows.tight[m + i] and n_free:
        ratio = max(left, 0.0) / total
        for k in range(n_free):
            amounts[k] *= ratio
    for k in range(n_free):
        flows.columns[columns[k]] = Column(
            flows.columns[columns[k]].total + amounts[k], flows.columns[columns[k]].degree + 1
        )
    for k in range(n_full):
        columns[n_free + k], amounts[n_free + k] = plan.candidates[k], full[k]
        flows.columns[plan.candidates[k]].total += full[k]
    flows.support.ends[i], flows.support.starts[i + 1] = start + n_free, start + n_free + n_full
    return 0


cdef int settle_flows(const Search* search, Flows* flows) except -1 nogil:
    cdef const Transport* problem = search.problem
    cdef const Plan* plan = search.plan
    cdef Arena* arena = &problem.space.item
    cdef Py_ssize_t i, n = problem.n_rows, m = problem.n_cols
    cdef double tie = (tolerances.TIE_PER_EXCESS * search.worst + search.rounding) / plan.heat
    tie = clip(tie, tolerances.LEAST_TIE * min(search.unit, 1.0), tolerances.LARGEST_TIE * search.unit)
    flows.support, flows.columns = plan.last, plan.columns  # The solver has finished with these.
    flows.amounts = doubles(arena, plan.support.starts[n])
    flows.prices, flows.tight = doubles(arena, n + m), <char*>take(arena, n + m)
    memset(flows.columns, 0, m * sizeof(Column))
    for i in range(n):
        settle_row(search, flows, i, tie, plan.limits)
    for i in range(m):
        flows.tight[i] = plan.prices[i] > plan.floors[i] or flows.columns[i].total >= problem.masses[i] - 10 * tie
    for i in range(n + m):
        flows.prices[i] = plan.origins[i] + plan.prices[i] if flows.tight[i] else 0
    return 0


cdef int write_plan(const Reading* item, const Flows* flows, Program* program) except -1 nogil:
    """The program gets a variable for each cell that the solution or gold uses."""
    cdef const char* gold = item.source.gold
    cdef Py_ssize_t i, k, n = item.problem.n_rows, size = item.n_gold
    cdef int position
    cdef double amount
    open_program(program, item.n_gold + flows.support.starts[n], 0)
    for k in range(item.n_gold):
        program.positions[k], program.marginals[k], program.homes[item.gold[k]] = item.gold[k], 0, k
    for i in range(n):
        for k in range(flows.support.starts[i], flows.support.starts[i + 1]):
            position, amount = literal_at(item, i, flows.support.columns[k]), flows.amounts[k]
            if item.sums.whole and not item.source.penalised:  # Every vertex is whole then.
                amount = rint(amount)
            if gold != NULL and gold[position]:
                program.marginals[program.homes[position]] = amount
            else:
                program.positions[size], program.marginals[size], size = position, amount, size + 1
    program.size = size
    return 0
