"""Takes a transport problem from a heat at which Newton's method is fast down to its own.

Where masses are small beside the scores' gaps, the problem is nearly a linear program, and Newton's method stops at
every kink. So the masses first grow until each column has a few free cells, and then shrink in stages. The linear
program itself is the end of that path, where the penalty is under the rounding of the scores.
"""


cdef inline double power_of_two(double size) noexcept nogil:
    cdef int exponent
    frexp(size, &exponent)
    return ldexp(1, exponent)


cdef vectorised reduce_columns(const Transport* problem, double* prices) noexcept nogil:
    """Put each column at the price at which it is about to be some row's best."""
    cdef Py_ssize_t i, j, m = problem.n_cols
    cdef const double* scores
    cdef double top
    fill(prices, m, -INFINITY)
    for i in range(problem.n_rows):
        scores = problem.scores + i * m
        top = largest(scores, m)
        for j in range(m):
            prices[j] = max(prices[j], scores[j] - top)


cdef int open_search(Search* self, const Transport* problem, Plan* plan, const Effort* effort) except -1 nogil:
    cdef Arena* arena = &problem.space.item
    cdef Py_ssize_t n = problem.n_rows, m = problem.n_cols
    open_plan(problem, plan)
    self.problem, self.plan, self.steps = problem, plan, 0
    self.excess, self.start, self.slopes = doubles(arena, m), doubles(arena, m), doubles(arena, m)
    self.direction, self.diagonal, self.anchors = doubles(arena, n + m), doubles(arena, n + m), ints(arena, m)
    self.width, self.rough_tolerance = 0, tuning.ROUGH_MASS
    self.unit = total_of(problem.masses + m, n) / max(n, m)
    self.limit = tuning.PRICE_STEPS + tuning.PRICE_STEPS_PER_COLUMN * m if effort.limit < 0 else effort.limit
    self.tolerance = min(tolerances.MASS_RESIDUAL, tolerances.RESIDUAL / self.unit)
    if effort.tolerance >= 0:
        self.tolerance = min(effort.tolerance, tuning.ROUGH_MASS)
    return 0


cdef Py_ssize_t spare_cells(const Plan* plan, Py_ssize_t n) noexcept nogil:
    """The free cells besides the first of each row. Only these join columns."""
    cdef Py_ssize_t i, count = 0
    for i in range(n):
        count += max(plan.support.ends[i] - plan.support.starts[i] - 1, 0)
    return count


cdef Py_ssize_t count_empty(const Plan* plan, Py_ssize_t m) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j in range(m):
        count += plan.columns[j].total == 0
    return count


cdef int heat_up(Search* self) except -1 nogil:
    """Start from an evaluated plan, and end with one."""
    cdef const Transport* problem = self.problem
    cdef Plan* plan = self.plan
    cdef Py_ssize_t spare, n = problem.n_rows, m = problem.n_cols
    cdef double wanted = min(tuning.WARM_CELLS * min(n, m), tuning.WARM_SHARE * (m - 1) * n)
    if not problem.open_cols and 2 * count_empty(plan, m) > m:
        reduce_columns(problem, plan.prices)
        evaluate(self)
    while plan.heat * self.unit < problem.spread:
        spare = spare_cells(plan, n)
        if spare >= wanted:
            break
        # The number of spare cells grows about as fast as the heat, at most.
        plan.heat *= max(4.0, power_of_two(wanted / (spare + 1.0)) / 2)
        if plan.heat * self.unit < tuning.FIRST_HEAT * problem.spread:
            plan.heat = power_of_two(tuning.FIRST_HEAT * problem.spread / self.unit)
        evaluate(self)
    self.width = tuning.SHORTLIST_WIDTH * plan.heat * self.unit
    return 0


cdef int try_first_stage(Search* self, double last_heat) except -1 nogil:
    """The free cells of poor prices can make a problem look warm. If the steps then get nowhere, it is warmed again.

    Returns a Status, which is SOLVED if the search can go on.
    """
    cdef Plan* plan = self.plan
    cdef long long limit = self.limit
    cdef int status
    cdef bint ended
    while plan.heat * self.unit < self.problem.spread and self.steps + tuning.LONG_STAGE < limit:
        self.limit = self.steps + tuning.LONG_STAGE
        status = converge(self, tuning.ROUGH_MASS if plan.heat > last_heat else self.tolerance)
        ended, self.limit = status != STOPPED or self.steps < self.limit, limit
        if ended:
            return status
        if self.worst <= goal_of(self, tuning.ROUGH_MASS):
            break
        plan.heat *= tuning.REHEATING
        evaluate(self)
    return SOLVED


cdef int cool(Search* self, double heat) except -1 nogil:
    """From an evaluated plan to the solution at this heat. Returns a Status."""
    cdef Plan* plan = self.plan
    cdef Py_ssize_t j, m = self.problem.n_cols
    cdef double* warmer = doubles(&self.problem.space.item, m)
    cdef double* origins = doubles(&self.problem.space.item, m)
    cdef double change, reach, ratio = 0, last_ratio
    cdef long long steps
    cdef int status = try_first_stage(self, heat)
    if status != SOLVED:
        return status
    while plan.heat > heat:
        steps, status = self.steps, converge(self, self.rough_tolerance)
        if status != SOLVED:
            return status
        # Once a stage needs no step, the free cells may be the final ones.
        last_ratio, ratio = ratio, tuning.MASS_COOLING * (ratio if ratio and self.steps == steps else 1)
        ratio = min(ratio, plan.heat / heat, tuning.FASTEST_COOLING)
        reach = (1 - 1 / ratio) / (last_ratio - 1) if last_ratio else 0
        for j in range(m):
            # While the free cells stay the same, prices are affine in the heat.
            change = reach * ((plan.origins[j] - origins[j]) + (plan.prices[j] - warmer[j])) if last_ratio else 0
            warmer[j], origins[j] = plan.prices[j], plan.origins[j]
            if plan.prices[j] > plan.floors[j]:
                plan.prices[j] = max(plan.prices[j] + change, plan.floors[j])
        plan.heat /= ratio
        evaluate(self)
    return converge(self, self.tolerance)


cdef bint is_nearly_assignment(const Search* self) noexcept nogil:
    """Whether all masses are the same, and few rows of the evaluated plan have split theirs."""
    cdef const Transport* problem = self.problem
    cdef int i, n = problem.n_rows, m = problem.n_cols
    if problem.capacities != NULL or n > min(m, tuning.LARGEST_ASSIGNMENT):
        return False
    for i in range(n + m):
        if problem.masses[i] != problem.masses[0]:
            return False
    return spare_cells(self.plan, n) <= tuning.SPLIT_ROWS * n


cdef int start_from_assignment(Search* self) except -1 nogil:
    """The best assignment is the solution if it stays the best once its cells have lost their mass in score.

    The prices that show this are then the solution's, and otherwise they are near. Returns 0 if there is no assignment.
    """
    cdef const Transport* problem = self.problem
    cdef Arena* arena = &problem.space.item
    cdef Py_ssize_t i, n = problem.n_rows, m = problem.n_cols
    cdef Assignment state = open_assignment(problem.scores, n, m, problem.open_rows, doubles(arena, 7 * m))
    cdef int* chosen = ints(arena, n)
    cdef double* kept = doubles(arena, n)
    if not match_rows(&state, problem.space):
        return 0
    for i in range(n):
        chosen[i] = state.column_of[i]
        if chosen[i] >= 0:
            kept[i] = problem.scores[i * m + chosen[i]]
            problem.scores[i * m + chosen[i]] -= problem.masses[0]
    match_rows(&state, problem.space)
    for i in range(n):
        if chosen[i] >= 0:
            problem.scores[i * m + chosen[i]] = kept[i]
    for i in range(m):
        self.plan.prices[i] = max(state.prices[i], self.plan.floors[i])
    evaluate(self)
    return 1


cdef int find_plan(Search* self) except -1 nogil:
    evaluate(self)
    if self.worst <= goal_of(self, self.tolerance) and not is_far_from_origin(self):
        return SOLVED
    if not is_nearly_assignment(self):
        heat_up(self)
    elif not start_from_assignment(self):
        return INFEASIBLE
    return cool(self, 1)


cdef int is_vertex(Search* self) except -1 nogil:
    """Whether the free cells have no cycle, where columns that fall short of their masses count as one node."""
    cdef Arena* arena = &self.problem.space.temp
    cdef Arena mark = arena[0]
    cdef const Plan* plan = self.plan
    cdef Bipartite graph
    cdef Components components
    cdef Py_ssize_t node, cycles = 0, m = self.problem.n_cols
    evaluate(self)  # The last step may have counted cells that are only nearly free.
    graph = free_cells(self)
    for node in range(m + graph.n_rows):
        self.diagonal[node] = INFINITY if node < m and self.excess[node] < -goal_of(self, self.tolerance) else 0
    find_components(&components, &graph, NULL, arena)
    for node in range(m + graph.n_rows):
        cycles += (self.diagonal[node] == INFINITY) - (components.parents[node] != node)
        cycles += plan.support.ends[node - m] - plan.support.starts[node - m] if node >= m else 0
    arena[0] = mark
    return cycles == 0


cdef int find_vertex(Search* self) except -1 nogil:
    """Solve the linear program. Where scores tie, noise of the size of their rounding picks a vertex."""
    cdef const Transport* problem = self.problem
    cdef Plan* plan = self.plan
    cdef Py_ssize_t k, seed
    cdef double size
    for k in range(problem.n_rows + problem.n_cols):
        if problem.masses[k] < tuning.THIN_MASS * self.unit:
            self.rough_tolerance = self.tolerance
    plan.heat = power_of_two(tuning.FIRST_HEAT * (problem.spread or 1) / self.unit)
    evaluate(self)
    heat_up(self)
    size = self.size + plan.heat * self.unit
    cdef int status = cool(self, min(plan.heat, power_of_two(tolerances.SUM_ROUNDING * size / self.unit)))
    for seed in range(tuning.TIE_BREAKS):
        if status != SOLVED or is_vertex(self):
            return status
        move_origin(problem, plan)
        for k in range(<Py_ssize_t>problem.n_rows * problem.n_cols):
            problem.scores[k] += plan.heat * self.unit * noise(k, seed)
        evaluate(self)
        status = cool(self, plan.heat / tuning.TIE_COOLING)
    return STOPPED
