"""Solves (A J A' + damping) y = right over a face's rows, for Newton steps and for the backward pass.

It factors the matrix where that is cheap, and elsewhere first tries conjugate gradients (Hestenes and Stiefel, 1952).
"""

cdef double MAX_ENVELOPE = 60_000_000  # numbers, so under 500 MB


cdef void multiply_normal(
    const System* system, const double* y, double* x, double* scratch, double* image
) noexcept nogil:
    cdef const SparseMatrix* rows = &system.face.matrix
    cdef int i
    fill(x, system.face.size, 0)
    for i in range(rows.count):
        if y[i] != 0:
            add_row_to(rows, i, y[i], x)
    apply_cells(system.face, x, scratch)
    if image != NULL:
        for i in range(rows.count):
            image[i] = row_dot(rows, i, x) + system.damping[i] * y[i]


cdef int solve_iteratively(
    const System* system, Workspace* space, const Envelope* envelope, double* y, double steps, double step_cost
) except -1 nogil:
    cdef int i, n = system.face.matrix.count
    cdef double* residual = doubles(&space.temp, 4 * <size_t>n)
    cdef double* direction = residual + n
    cdef double* image = direction + n
    cdef double* inverse = image + n  # the Jacobi preconditioner; zero keeps a frozen row still
    cdef double* x = face_vector(system.face, &space.temp)
    cdef double* scratch = doubles(&space.temp, largest_hull(system.face))
    cdef double length, curvature, worst, energy, last_energy = INFINITY
    memcpy(residual, y, n * sizeof(double))
    fill(direction, 3 * <size_t>n, 0)
    fill(y, n, 0)
    for i in range(envelope.count):
        if system.singular_damping < INFINITY:
            system.damping[envelope.rows[i]] = max(
                system.damping[envelope.rows[i]], tuning.SHARED_DAMPING * system.singular_damping
            )
        inverse[envelope.rows[i]] = 1 / (envelope.norms[i] + system.damping[envelope.rows[i]])
    while True:
        energy = worst = 0
        for i in range(n):
            energy += inverse[i] * residual[i] * residual[i]
            worst = max(worst, fabs(residual[i]) if inverse[i] != 0 else 0)
        if worst <= system.accuracy or steps <= 0:
            return worst <= system.accuracy
        for i in range(n):
            direction[i] = inverse[i] * residual[i] + energy / last_energy * direction[i]
        multiply_normal(system, direction, x, scratch, image)
        curvature = dot(direction, image, n)
        if curvature <= 0:
            return 0
        length, last_energy = energy / curvature, energy
        for i in range(n):
            y[i] += length * direction[i]
            residual[i] -= length * image[i]
        steps -= 1
        spend(space, step_cost)


cdef double product_cost(const Face* face) noexcept nogil:
    cdef double cost = 16.0 * face.matrix.size + 12.0 * face.size + 30.0 * face.matrix.count
    cdef const Cell* cell
    for cell in face.cells[:face.n_cells]:
        if cell.kind == HULL:
            cost += cell.hull.factor.size * (2.0 * cell.hull.factor.size + 8.0 * cell.hull.width + cell.hull.length)
    return cost


cdef bint has_only_free_cells(const Face* face) noexcept nogil:
    cdef const Cell* cell
    for cell in face.cells[:face.n_cells]:
        if cell.kind != FREE:
            return False
    return True


cdef int plan_sparse(
    const System* system, double limit, Factorisation* factor, Columns* columns, Arena* arena, Workspace* space
) except -1 nogil:
    """For FREE cells: find the pattern of a sparse factorisation. Returns 0 if none costs under `limit`."""
    cdef const Face* face = system.face
    cdef int i, row, count = 0
    cdef double setup = tuning.ANALYSIS_COST * (face.matrix.size + face.matrix.count)
    if limit < (setup if face.ordered else tuning.ORDERING_COST * setup):
        return 0
    cdef int* order = ints(arena, face.matrix.count)
    if not (face.ordered or find_order(&face.matrix, face.size, order, limit, space)):
        return 0
    for i in range(face.matrix.count):
        row = order[count] = i if face.ordered else order[i]
        count += system.frozen == NULL or not system.frozen[row]
    factor.pattern.count, factor.pattern.order = count, order
    list_columns(columns, &face.matrix, face.size, order, count, &space.temp)
    return analyse(&factor.pattern, &face.matrix, columns, limit, arena, space)


cdef int factorise_system(
    const System* system, Factorisation* factor, const Columns* columns, Arena* arena, Workspace* space
) except -1 nogil:
    cdef const Face* face = system.face
    open_factorisation(factor, arena)
    return factorise(factor, &face.matrix, columns, face.softness, system.damping, system.singular_damping, space)


cdef int solve_factorised(const Face* face, const Factorisation* factor, Workspace* space, double* y) except -1 nogil:
    cdef const Pattern* pattern = &factor.pattern
    cdef Arena mark = space.temp
    cdef double* ranked = doubles(&space.temp, pattern.count)
    cdef int i
    for i in range(pattern.count):
        ranked[i] = y[pattern.order[i]]
    substitute(factor, ranked)
    fill(y, face.matrix.count, 0)
    for i in range(pattern.count):
        y[pattern.order[i]] = ranked[i]
    space.temp = mark
    spend(space, 4.0 * pattern.starts[pattern.count])
    return 1


cdef int factorise_face(Face* face, Workspace* space) except -1 nogil:
    cdef double limit = tuning.KEPT_FACTOR_STEPS * product_cost(face)
    if face.matrix.count <= tuning.FEW_ROWS or not face.ordered or face.factor_cost > 2 * limit:
        return 0
    if not has_only_free_cells(face):
        return 0
    cdef Arena mark = space.temp
    cdef System system = System(face, NULL, doubles(&space.temp, face.matrix.count), INFINITY, 0)
    cdef Columns columns
    fill(system.damping, face.matrix.count, 0)
    if plan_sparse(&system, limit, &face.factor, &columns, &space.item, space):
        factorise_system(&system, &face.factor, &columns, &space.item, space)
    space.temp = mark
    return 0


cdef int tries_iterating(
    const System* system, Workspace* space, const Envelope* envelope, double* y, double cost, double step_cost
) except -1 nogil:
    """For about that many operations. If that is not enough, `y` stays the right side."""
    cdef size_t size = system.face.matrix.count * sizeof(double)
    cdef double* right = <double*>memcpy(take(&space.temp, size), y, size)
    if solve_iteratively(system, space, envelope, y, cost / step_cost, step_cost):
        return 1
    memcpy(y, right, size)
    return 0


cdef int solve_afresh(const System* system, Workspace* space, double* y) except -1 nogil:
    """Iterating for as long as a factorisation would take is within twice the better choice."""
    cdef const Face* face = system.face
    cdef Envelope envelope
    cdef Factorisation factor
    cdef Columns columns
    measure_envelope(system, &space.temp, &envelope)
    cdef double step_cost = product_cost(face), cost = envelope.cost if envelope.size <= MAX_ENVELOPE else INFINITY
    cdef double spent = 0, guess = face.factor_cost if face.ordered else tuning.UNORDERED_STEPS * step_cost
    cdef bint sparse = (face.ordered or guess < cost) and has_only_free_cells(face)
    if sparse:
        if cost > tuning.FEWEST_ITERATIONS * step_cost and guess > tuning.FEWEST_SPARSE_ITERATIONS * step_cost:
            if tries_iterating(system, space, &envelope, y, guess, step_cost):
                return 1
            spent = guess
        sparse = plan_sparse(system, tuning.SPARSE_GAIN * cost, &factor, &columns, &space.temp, space)
        cost = factor.pattern.cost if sparse else cost
    if cost == INFINITY:
        return solve_iteratively(system, space, &envelope, y, 10.0 * envelope.count, step_cost)
    if cost > max(2 * spent, (tuning.UNORDERED_STEPS if sparse else tuning.FEWEST_ITERATIONS) * step_cost):
        if tries_iterating(system, space, &envelope, y, cost, step_cost):
            return 1
    if not sparse:
        solve_directly(system, space, &envelope, y)
        return 1
    factorise_system(system, &factor, &columns, &space.temp, space)
    return solve_factorised(face, &factor, space, y)


cdef int solve_normal(const System* system, Workspace* space, double* y) except -1 nogil:
    if system.face.factor.values != NULL and system.singular_damping == INFINITY:
        return solve_factorised(system.face, &system.face.factor, space, y)
    cdef Arena mark = space.temp
    cdef int solved = solve_afresh(system, space, y)
    space.temp = mark
    return solved


cdef inline double input_size(const Face* face, const double* x, const double* bounds) noexcept nogil:
    return sqrt(dot(x, x, face.size) + (0 if bounds == NULL else dot(bounds, bounds, face.matrix.count)))


cdef double subtract_normal_part(
    const Face* face, Workspace* space, double* x, const double* bounds, double* multipliers
) except -1 nogil:
    if face.sums.n_rows:
        return subtract_sums(face, space, x, bounds, multipliers, tolerances.SUMS_SYSTEM * input_size(face, x, bounds))
    cdef Arena mark = space.temp
    cdef double* y = doubles(&space.temp, face.matrix.count)
    cdef double* correction = face_vector(face, &space.temp)
    cdef System system = System(face, NULL, doubles(&space.temp, face.matrix.count), INFINITY, 0)
    cdef double size
    cdef int i
    system.accuracy = tolerances.BACKWARD_SYSTEM * input_size(face, x, bounds)
    for i in range(face.matrix.count):
        y[i], system.damping[i] = row_dot(&face.matrix, i, x) - (0 if bounds == NULL else bounds[i]), 0
    size = largest_size(y, face.matrix.count) if solve_normal(&system, space, y) else INFINITY
    multiply_normal(&system, y, correction, doubles(&space.temp, largest_hull(face)), NULL)
    for i in range(face.size):
        x[i] -= correction[i]
    if multipliers != NULL:
        for i in range(face.matrix.count):
            multipliers[i] += y[i]
    space.temp = mark
    return size


cdef double meet_rows(
    const Face* face, Workspace* space, double* x, const double* bounds, double* multipliers
) except -1 nogil:
    if face.matrix.count == 0:
        return 0
    cdef double norm = input_size(face, x, bounds), size = subtract_normal_part(face, space, x, bounds, multipliers)
    # Normal equations square the condition number. A step of iterative refinement wins the digits back.
    if tolerances.REFINED * norm < size < INFINITY:
        subtract_normal_part(face, space, x, bounds, multipliers)
    return size


cdef double enforce_rows(const Face* face, Workspace* space, double* x) except -1 nogil:
    cdef double size = balance_network(face, space, x) if face.matrix.count else 0
    return meet_rows(face, space, x, NULL, NULL) if isnan(size) else size


cdef vectorised draw_noise(double* x, int n, unsigned int seed) noexcept nogil:
    cdef int i
    for i in range(n):
        x[i] = noise(i, seed)


cdef void fill_with_noise(double* x, int n, unsigned int seed) noexcept nogil:
    draw_noise(x, n, seed)


cdef double* random_direction(const Face* face, Workspace* space, unsigned int seed, double* size) except NULL nogil:
    cdef double* direction = face_vector(face, &space.temp)
    fill_with_noise(direction, face.size, seed)
    apply_cells(face, direction, doubles(&space.temp, largest_hull(face)))
    size[0] = enforce_rows(face, space, direction)
    return direction
