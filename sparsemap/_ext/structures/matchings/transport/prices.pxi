"""Finds the columns' prices at one heat, by Newton's method on the semi-dual.

Its gradient is each column's mass less its sum, and its Hessian comes from the Laplacian of the free cells. That is
singular where they fall into components, so it is damped (Levenberg, 1944). A price near its floor that is pushed
against it takes no part in the linear system (Bertsekas, 1982).
"""


cdef struct Search:
    const Transport* problem
    Plan* plan
    double unit  # a typical mass
    double tolerance  # on the columns' sums at the last heat, relative to the unit
    double rough_tolerance  # the same at the earlier heats
    long long steps, limit
    double radius  # the damping is the typical excess over this, so it is about the length of a step
    double width  # of a shortlist
    double* excess  # of each column's sum over its mass
    double worst, norm  # of the excesses that no floor holds back
    double size, rounding  # the largest price in size, and the error of a column's sum
    double* start  # the columns' prices before a step
    double* slopes  # their excesses then
    double* direction  # for each node
    double* diagonal
    int* anchors  # for a column that was empty, the row that it has been brought to reach; otherwise -1


cdef inline Bipartite free_cells(const Search* self) noexcept nogil:
    cdef const Support* support = &self.plan.support
    return Bipartite(
        self.problem.n_rows, self.problem.n_cols, support.starts, support.ends, support.columns, self.diagonal
    )


cdef int evaluate(Search* self) except -1 nogil:
    cdef const Transport* problem = self.problem
    cdef const Plan* plan = self.plan
    cdef Py_ssize_t j, n = problem.n_rows, m = problem.n_cols
    cdef double excess, squares = 0, worst = 0, degree = 0, total = 0
    solve_rows(problem, self.plan)
    for j in range(m):
        excess = self.excess[j] = plan.columns[j].total - plan.heat * problem.masses[j]
        excess = excess if excess > 0 or plan.prices[j] > plan.floors[j] else 0
        squares, worst = squares + excess * excess, max(worst, fabs(excess))
        degree, total = max(degree, plan.columns[j].degree), max(total, plan.columns[j].total)
    self.worst, self.norm, self.size = worst, sqrt(squares), largest_size(plan.prices, n + m)
    self.rounding = tolerances.SUM_ROUNDING * (self.size * (4 + degree) + total * (4 + sqrt(degree)))
    return spend(problem.space, <double>plan.shortlist.misses * m + 100.0 * n + 10.0 * plan.support.starts[n])


cdef inline bint is_far_from_origin(const Search* self) noexcept nogil:
    return self.size > tolerances.REBASE * self.plan.heat * self.unit


cdef void fix_rows(const Search* self) noexcept nogil:
    """Write the rows' part of the diagonal. One that falls short of its mass keeps its price."""
    cdef const Plan* plan = self.plan
    cdef Py_ssize_t i, m = self.problem.n_cols
    for i in range(self.problem.n_rows):
        self.diagonal[m + i] = plan.support.ends[i] - plan.support.starts[i]
        self.diagonal[m + i] = self.diagonal[m + i] if plan.prices[m + i] > plan.floors[m + i] else INFINITY


cdef int balance(Search* self, double least) except -1 nogil:
    """Move the components that do not balance. Returns a Status."""
    cdef Plan* plan = self.plan
    cdef Bipartite graph = free_cells(self)
    cdef double scale = plan.heat * self.unit
    cdef int j, moved
    fix_rows(self)
    for j in range(graph.n_cols):
        self.diagonal[j] = INFINITY if plan.prices[j] <= plan.floors[j] and self.excess[j] <= 0 else 0
    moved = balance_components(self.problem, plan, &graph, self.excess, least)
    if moved > 0:
        # The cells that joined them are on the verge of being free, and must count as that despite rounding.
        self.size = largest_size(plan.prices, graph.n_rows + graph.n_cols)
        plan.margin = min(4 * tolerances.SUM_ROUNDING * (self.size + scale), tuning.WIDEST_MARGIN * scale)
        if is_far_from_origin(self) and self.size <= tolerances.LARGEST_PRICE:
            move_origin(self.problem, plan)
        elif is_far_from_origin(self):
            return STOPPED
        evaluate(self)
        plan.margin = 0
    return SOLVED if moved >= 0 else INFEASIBLE


cdef void reach_empty_columns(Search* self) noexcept nogil:
    """Lower each one's price until it is about to be used. That changes no flow."""
    cdef const Transport* problem = self.problem
    cdef Plan* plan = self.plan
    cdef Py_ssize_t i, j, m = problem.n_cols
    cdef double gain, best
    for j in range(m):
        self.anchors[j] = -1
        if plan.columns[j].degree == 0 and plan.columns[j].total == 0 and plan.prices[j] > plan.floors[j]:
            best = plan.floors[j]
            for i in range(problem.n_rows):
                gain = problem.scores[i * m + j] - plan.prices[m + i]
                if gain > best:
                    best, self.anchors[j] = gain, m + i
            plan.value += plan.heat * problem.masses[j] * (best - plan.prices[j])
            plan.prices[j] = best


cdef int find_direction(Search* self, double accuracy, double least_share) except -1 nogil:
    """A column of little mass has little excess, however far it must go. Its damping shrinks to `least_share`."""
    cdef const Plan* plan = self.plan
    cdef Bipartite graph = free_cells(self)
    cdef Py_ssize_t j, m = graph.n_cols
    cdef double room, share, damping = self.norm / sqrt(m) / self.radius
    fix_rows(self)
    memcpy(self.direction, self.excess, m * sizeof(double))
    fill(self.direction + m, graph.n_rows, 0)
    for j in range(m):
        share = clip(self.problem.masses[j] / self.unit, least_share, 1) if least_share < 1 else 1
        room = plan.prices[j] - plan.floors[j]
        self.diagonal[j] = plan.columns[j].degree + max(share * damping, tuning.LEAST_DAMPING)
        if self.anchors[j] >= 0 or room * self.diagonal[j] <= -self.excess[j]:
            self.diagonal[j] = INFINITY
    solve_bipartite(&graph, self.problem.space, self.direction, accuracy)
    for j in range(m):
        if self.anchors[j] >= 0:
            self.direction[j] = self.excess[j] - self.direction[self.anchors[j]]
        elif self.diagonal[j] == INFINITY:
            self.direction[j] = plan.floors[j] - plan.prices[j]
    return 0


cdef int renew_shortlist(Search* self) except -1 nogil:
    """If many rows have needed all their cells, and the steps have become short enough for a list to last."""
    cdef const Transport* problem = self.problem
    cdef Shortlist* shortlist = &self.plan.shortlist
    cdef Arena* arena = &problem.space.item
    cdef Py_ssize_t n = problem.n_rows, m = problem.n_cols, room = n * m // tuning.SHORTLIST_SHARE
    if m < tuning.SHORTLISTED_COLUMNS or 4 * shortlist.misses < n or 4 * self.plan.support.starts[n] > room:
        return 0
    if 4 * largest_size(self.direction, m) > self.width:
        return 0
    if shortlist.starts == NULL:
        shortlist.starts, shortlist.prices = ints(arena, n + 1), doubles(arena, n + m)
        shortlist.columns, shortlist.scores = ints(arena, room + 1), doubles(arena, room)
    make_shortlist(problem, self.plan, self.width, room)
    self.width *= 1 if shortlist.valid else 0.25
    return 0


cdef int search_line(Search* self, double goal) except -1 nogil:
    """Go along the direction, and adapt the radius to how far that was possible."""
    cdef Plan* plan = self.plan
    cdef Py_ssize_t j, _attempt, m = self.problem.n_cols
    cdef double move, gain, bent, slope = 0, end_slope = 0, length = 1, value = plan.value
    memcpy(self.start, plan.prices, m * sizeof(double))
    memcpy(self.slopes, self.excess, m * sizeof(double))
    for _attempt in range(tuning.PRICE_ATTEMPTS):
        for j in range(m):
            plan.prices[j] = max(self.start[j] + length * self.direction[j], plan.floors[j])
        evaluate(self)
        slope = end_slope = 0
        for j in range(m):
            move = plan.prices[j] - self.start[j]
            slope, end_slope = slope + move * self.slopes[j], end_slope + move * self.excess[j]
        # Near the end, the values differ by less than their rounding.
        gain = value - plan.value if slope > tolerances.ORACLE_ROUNDING * plan.value_size else (slope + end_slope) / 2
        if self.worst <= goal or (slope > 0 and gain > tuning.SUFFICIENT_RISE * slope):
            break
        if slope > 0 and end_slope < 0:
            # Take the function to be linear up to one kink, and quadratic over the share of the step after it.
            bent = clip(2 * (slope - gain) / (slope - end_slope), 0, 1)
            length *= clip(1 - bent + bent * slope / (slope - end_slope), 0.01, 0.95)
        else:
            length /= 4
    if length < 1:
        self.radius *= max(length, tuning.RADIUS_SHRINK)
    elif end_slope > tuning.SHORT_STEP_SLOPE * slope > 0:
        self.radius *= tuning.RADIUS_GROWTH * (1 + 2 * end_slope / slope)
    elif end_slope < -tuning.LONG_STEP_SLOPE * slope:
        self.radius *= tuning.RADIUS_SHRINK
    self.radius = min(self.radius, tuning.LARGEST_RADIUS * plan.heat * self.unit)
    self.radius = max(self.radius, self.worst / tuning.RADIUS_SHRINK)
    return 0


cdef inline double goal_of(const Search* self, double tolerance) noexcept nogil:
    return tolerance * self.plan.heat * self.unit + self.rounding


cdef int converge(Search* self, double tolerance) except -1 nogil:
    """Bring the columns' sums within the tolerance, from an evaluated plan. Returns a Status."""
    cdef double forcing, least_share, scale = self.plan.heat * self.unit
    cdef long long first = self.steps
    cdef int status
    self.radius = tuning.FIRST_RADIUS * scale
    while True:
        if is_far_from_origin(self):
            if not self.size <= tolerances.LARGEST_PRICE:
                return STOPPED
            move_origin(self.problem, self.plan)
            evaluate(self)
        if self.worst <= goal_of(self, tolerance):
            return SOLVED
        if self.steps >= self.limit:
            return STOPPED
        if self.steps - first >= tuning.STEPS_BEFORE_BALANCING:
            status = balance(self, max(tuning.BALANCED_SHARE * self.worst, goal_of(self, self.tolerance) / 2))
            if status != SOLVED:
                return status
            # Between components that balance, cells with no flow would keep leaving the linear system and coming back.
            self.plan.margin = min(self.worst, tuning.WIDEST_MARGIN * scale)
        self.steps += 1
        reach_empty_columns(self)
        forcing = min(tuning.PRICE_FORCING, self.worst / scale)
        least_share = tuning.LEAST_DAMPING_SHARE if self.steps - first > tuning.LONG_STAGE else 1
        find_direction(self, max(goal_of(self, tolerance) / 4, forcing * self.norm), least_share)
        renew_shortlist(self)
        search_line(self, goal_of(self, tolerance))
        self.plan.margin = 0
