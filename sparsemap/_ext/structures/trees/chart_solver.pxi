"""SparseMAP over a lone structure with a chart, as a flow through that chart.

The active set learns one tree from each oracle call, and needs as many trees as the face has dimensions. But the filled
chart shows a better split for every cell in use at once. Each round here adds all those, and then takes a few Newton
steps whose cost is linear in the splits in use. This is column generation, and it needs tens of rounds at any scale.

The active set is faster on small faces, so a short sentence tries it first. It also takes over where scores are so
large that only its exact sums will do, and if the rounds ever fail to converge.
"""


cdef struct ChartSolver:
    Projector base
    Flow flow
    ActiveSet* active_set  # NULL unless it has taken over
    Scope varying  # the active set's
    bint exact  # the last flow is the optimum, and not just within the caller's tolerance
    double worst_regret
    int room  # for the variables and cells that its caller adds to the face


cdef inline bint suits_flow(const Scope* scope) noexcept nogil:
    return scope.shape.width >= tuning.NARROWEST_FLOW and (<ChartOracle>scope.structure).chart_size(&scope.shape) > 0


cdef int improve_flow(Flow* flow, int n_improved, double rounding, double enough) except -1 nogil:
    """While many splits come, rough steps do. After that they go on until the advantages are small enough."""
    cdef int _step, step = WHOLE_STEP
    if n_improved > tuning.FEW_NEW_SPLITS * flow.graph.n_edges:
        for _step in range(tuning.ROUGH_STEPS):
            if step_flow(flow, tuning.ROUGH_STEP_SHARE, rounding) == NO_STEP:
                break
        return 0
    if n_improved:
        step = step_flow(flow, tuning.ROUGH_STEP_SHARE, rounding)
    for _step in range(tuning.FINE_STEPS):
        if step == PROJECTED_STEP:
            step = step_flow(flow, tuning.FINE_STEP_SHARE, enough)
        elif step == WHOLE_STEP and step_flow(flow, 0, enough) == PROJECTED_STEP:
            step = PROJECTED_STEP
        else:
            break
    return 0


cdef int solve_flow(ChartSolver* self, const double* scores) except -1 nogil:
    cdef Projector* base = &self.base
    cdef Flow* flow = &self.flow
    cdef const Shape* shape = &base.scope.shape
    cdef Regrets regrets
    cdef double rounding, least_gap, loose = base.tolerance * (base.tolerance > tolerances.DUALITY_GAP)
    if flow.runs == NULL:
        open_flow(flow, <ChartOracle>base.scope.structure, shape, base.space)
    load_scores(flow, scores, base.weights)
    while base.iterations < tuning.CHART_ROUNDS + tuning.CHART_ROUNDS_PER_PLACE * shape.width:
        write_gradient(flow)
        (<ChartOracle>base.scope.structure).fill_values(shape, flow.gradient, flow.chart)
        spend(base.space, 1.0 * shape.width * shape.rows * shape.cols)
        if flow.chart[flow.runs.cell] == -INFINITY:
            return INFEASIBLE
        if flow.graph.n_nodes == 0:
            start_flow(flow)
            continue
        regrets = measure_regrets(flow)
        if not regrets.magnitude <= tolerances.LARGEST_CHART_VALUE:
            break
        rounding = tolerances.SUM_ROUNDING * (1 + regrets.magnitude)
        least_gap = max(tolerances.DUALITY_GAP, rounding * shape.width)
        base.gap, self.worst_regret = regrets.gap, regrets.worst
        self.exact = regrets.gap <= least_gap and regrets.worst <= tolerances.WORST_SPLIT * least_gap
        if self.exact or regrets.gap <= loose:
            return SOLVED
        base.iterations += 1
        improve_flow(flow, add_better_splits(flow, rounding), rounding / 4, max(rounding, loose / shape.width) / 4)
    return STOPPED


cdef void write_marginals(const Flow* flow, Py_ssize_t size, double* marginals) noexcept nogil:
    cdef Py_ssize_t node
    memset(marginals, 0, size * sizeof(double))
    for node in range(flow.graph.n_nodes):
        if flow.parts[node] >= 0:
            marginals[flow.parts[node]] = flow.through[node] if flow.through[node] < 1 - tolerances.LEAST_TIE else 1


cdef int run_active_set(ChartSolver* self, const double* scores, double* marginals, long long limit) except -1 nogil:
    cdef Projector* base = &self.base
    if self.active_set == NULL:
        self.varying = base.scope[0]
        if (<ChartOracle>base.scope.structure).varying is not None and base.scope.shape.width > 1:
            self.varying.structure = <void*>(<ChartOracle>base.scope.structure).varying
            (<Structure>self.varying.structure).measure(&self.varying.shape)
        self.active_set = new_active_set(&self.varying, base.space, base.weights)
    cdef Projector* other = &self.active_set.base
    other.tolerance, other.limit, other.alone = base.tolerance, limit, base.alone
    cdef int i, status = other.project(other, scores, marginals)
    base.iterations, base.gap = base.iterations + other.iterations, other.gap
    for i in range(base.scope.shape.width - self.varying.shape.width):
        marginals[(<ChartOracle>base.scope.structure).constant_part(i)] = 1
    return status


cdef int project_on_chart(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef ChartSolver* self = <ChartSolver*>base
    cdef const Shape* shape = &base.scope.shape
    cdef int status
    base.iterations = 0
    if self.active_set != NULL or not suits_flow(base.scope):
        return run_active_set(self, scores, marginals, -1)
    if shape.width < tuning.FLOW_WIDTH and self.flow.runs == NULL:
        status = run_active_set(self, scores, marginals, tuning.FLOW_TRIAL)
        if status != STOPPED:
            return status
        if base.gap < tuning.FLOW_GAP:
            return run_active_set(self, scores, marginals, -1)
        self.active_set = NULL
    status = solve_flow(self, scores)
    if status == SOLVED:
        write_marginals(&self.flow, shape.rows * shape.cols, marginals)
    return run_active_set(self, scores, marginals, -1) if status == STOPPED else status


cdef int add_circulation(const Flow* flow, Face* face, const int* positions, int* slots, int room) except -1 nogil:
    """The nodes that the edges reach become variables, unless each has a single edge, so that nothing can move."""
    cdef Arena mark = flow.space.temp
    cdef int* variables = <int*>memset(ints(&flow.space.temp, flow.graph.n_nodes), 0, flow.graph.n_nodes * sizeof(int))
    cdef Hyperedge* edge
    cdef int node, part
    cdef bint moves = flow.graph.n_edges == 0
    for edge in flow.graph.edges[:flow.graph.n_edges]:
        moves |= variables[edge.head] == 2
        variables[edge.head], variables[edge.left], variables[edge.right] = 2, 1, 1
    if moves:
        open_face(face, &flow.space.item, flow.graph.n_nodes + room, room + 1)
        for node in range(flow.graph.n_nodes):
            if variables[node] or flow.graph.n_edges == 0:
                part = flow.parts[node]
                variables[node] = add_variable(face, flow.graph.weights[node], positions[part] if part >= 0 else -1)
                if part >= 0:
                    slots[part] = variables[node]
        for edge in flow.graph.edges[:flow.graph.n_edges]:
            edge[0] = Hyperedge(variables[edge.head], variables[edge.left], variables[edge.right])
        close_cell(face, CIRCULATION, 0)
        face.cells.edges, face.cells.n_edges = flow.graph.edges, flow.graph.n_edges
    flow.space.temp = mark
    return 0


cdef int add_constant_parts(const ChartSolver* self, Face* face, const int* positions, int* slots) except -1 nogil:
    """A distribution reads whole structures from the active set's hull. What all share changes no derivative."""
    cdef Hull* hull = &face.cells.hull
    cdef Py_ssize_t i, j, part, width = self.base.scope.shape.width, first = face.size
    if face.n_cells == 0 or face.cells.kind != HULL or hull.width >= width:
        return 0
    cdef int* vertices = ints(&self.base.space.item, hull.factor.size * width)
    for i in range(width - hull.width):
        part = (<ChartOracle>self.base.scope.structure).constant_part(i)
        slots[part] = add_variable(face, 1, positions[part])
    for j in range(hull.factor.size):
        memcpy(vertices + j * width, hull.vertices + j * hull.width, hull.width * sizeof(int))
        for i in range(width - hull.width):
            vertices[j * width + hull.width + i] = first + i
    hull.vertices, hull.width, face.cells.end = vertices, width, face.size
    return 0


cdef int finish_on_chart(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef ChartSolver* self = <ChartSolver*>base
    if self.active_set != NULL:
        self.active_set.base.finish(&self.active_set.base, face, positions, slots, tie)
        return add_constant_parts(self, face, positions, slots)
    memset(slots, -1, base.scope.shape.rows * base.scope.shape.cols * sizeof(int))
    if self.exact:
        add_tied_splits(&self.flow, max(tie, 2 * self.worst_regret))
    return add_circulation(&self.flow, face, positions, slots, self.room)


cdef ChartSolver* new_chart_solver(Scope* scope, Workspace* space, const double* weights) except NULL nogil:
    """Only for a lone factor with a penalty, so it needs no `add_face`. The weights may change between calls."""
    cdef ChartSolver* self = <ChartSolver*>new_projector(sizeof(ChartSolver), scope, space, weights)
    self.base.project, self.base.finish = project_on_chart, finish_on_chart
    return self


cdef int describe_chart(Program* program, Scope* scope) except -1 nogil:
    if not (scope.lone and (suits_flow(scope) or (<ChartOracle>scope.structure).varying is not None)):
        return 0
    cdef Block* block = add_solver_block(program, scope)
    block.projector = scope.projector = &new_chart_solver(scope, program.space, program.weights + block.start).base
    return 1
