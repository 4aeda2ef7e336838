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


cdef int solve_normal(const System* system, Workspace* space, double* y) except -1 nogil:
    cdef Arena mark = space.temp
    cdef Envelope envelope
    cdef size_t size = system.face.matrix.count * sizeof(double)
    cdef double step_cost = product_cost(system.face)
    cdef double* right
    cdef int solved = 0
    measure_envelope(system, &space.temp, &envelope)
    if envelope.size > MAX_ENVELOPE:
        solved = solve_iteratively(system, space, &envelope, y, 10.0 * envelope.count, step_cost)
        space.temp = mark
        return solved
    if envelope.cost > tuning.FEWEST_ITERATIONS * step_cost:
        # Iterate for as long as factoring would take, which is within twice the better choice.
        right = <double*>memcpy(take(&space.temp, size), y, size)
        solved = solve_iteratively(system, space, &envelope, y, envelope.cost / step_cost, step_cost)
        if not solved:
            memcpy(y, right, size)
    if not solved:
        solve_directly(system, space, &envelope, y)
    space.temp = mark
    return 1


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
