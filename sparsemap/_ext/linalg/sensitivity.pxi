"""Derivatives with respect to the bounds of a face's rows.

The optimal value's gradient is the marginals u for the scores, and the multipliers y for the bounds. So its Hessian is
symmetric. Given changes g of the scores and r of the bounds, the changes of u and y at temperature T solve

    T du = J (g - A' dy),    A du = r.

Where rows are redundant, some r have no solution and dy is not unique. The nearest r that has one then stands in, and
dy is the least, both measured in the caller's units. That keeps the matrix symmetric.
"""


cdef inline int root_of(int* parents, int i) noexcept nogil:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


cdef int* chain_components(const Face* face, Arena* arena) except NULL nogil:
    """Rows that share no variable or cell, even indirectly, are in different components.

    For n dependences, entry k is the next one of the same component or -1, and entry n + k says whether k is the first.
    """
    cdef int n = face.n_dependences
    cdef int* chains = <int*>memset(ints(arena, 2 * <size_t>n), 0, 2 * <size_t>n * sizeof(int))
    cdef int* parents = ints(arena, face.size)
    cdef int* latest = <int*>memset(ints(arena, face.size), -1, face.size * sizeof(int))
    cdef const Entry* entries = face.matrix.entries
    cdef const int* starts = face.matrix.starts
    cdef const Cell* cell
    cdef int i, k, row, root
    for cell in face.cells[:face.n_cells]:
        for i in range(cell.start, cell.end):
            parents[i] = i if cell.kind == FREE else cell.start
    for row in range(face.matrix.count):
        for i in range(starts[row] + 1, starts[row + 1]):
            parents[root_of(parents, entries[i].index)] = root_of(parents, entries[i - 1].index)
    for k in range(n):
        row, chains[k], chains[n + k] = face.dependences[k].row, -1, True
        if row >= 0 and starts[row] < starts[row + 1]:
            root = root_of(parents, entries[starts[row]].index)
            if latest[root] >= 0:
                chains[latest[root]], chains[n + k] = k, False
            latest[root] = k
    return chains


cdef int draw_redundancy(const Face* face, Workspace* space, unsigned int seed, double* values) except -1 nogil:
    """A random y with J A' y = 0, as one number for each dependence. Returns 0 if the accuracy was not reached."""
    cdef Arena mark = space.temp
    cdef int k, _pass, n = face.matrix.count
    cdef double* y = doubles(&space.temp, n)
    cdef double* image = doubles(&space.temp, n)
    cdef double* x = face_vector(face, &space.temp)
    cdef double* scratch = doubles(&space.temp, largest_hull(face))
    cdef System system = System(face, NULL, doubles(&space.temp, n), INFINITY, 0)
    cdef double error = 0
    cdef const Dependence* each
    fill(system.damping, n, 0)
    fill_with_noise(y, n, seed)
    # Each pass removes the error of the last, which could pass for a redundancy.
    for _pass in range(tolerances.REDUNDANCY_PASSES):
        multiply_normal(&system, y, x, scratch, image)
        system.accuracy = (tolerances.ACCURACY if _pass else tolerances.BACKWARD_SYSTEM) * sqrt(dot(x, x, face.size))
        if not solve_normal(&system, space, image):
            return 0
        for k in range(n):
            y[k] -= image[k]
        error = largest_size(image, n)
        if error <= tolerances.RESIDUAL:
            break
    else:
        return 0
    error = max(tolerances.LEAST_TIE, 100 * error)
    for k in range(face.n_dependences):
        each = face.dependences + k
        values[k] = each.scale * y[each.row] if each.row >= 0 and fabs(y[each.row]) > error else 0
    space.temp = mark
    return 1


cdef void drop_redundancies(const Face* face, double* values) noexcept nogil:
    cdef int i
    for i in range(face.redundancies.count):
        add_row_to(&face.redundancies, i, -row_dot(&face.redundancies, i, values), values)


cdef int keep_redundancy(
    Face* face, const int* following, int first, const double* drawn, const double* rest
) except -1 nogil:
    """For the component that starts at `first`, if enough of the drawn vector was left outside the known ones."""
    cdef double whole = 0, left = 0
    cdef int k = first, count = 0
    while k >= 0:
        whole, left, count, k = whole + drawn[k] * drawn[k], left + rest[k] * rest[k], count + 1, following[k]
    if not sqrt(left) > tolerances.NEW_DIRECTION * sqrt(whole):
        return 0
    reserve(&face.redundancies, count)
    k = first
    while k >= 0:
        if rest[k] != 0:
            append(&face.redundancies, k, rest[k] / sqrt(left))
        k = following[k]
    return close_row(&face.redundancies, -1)


cdef int find_redundancies(Face* face, Workspace* space) except -1 nogil:
    """Each random redundancy gives a new one in every component that still lacks some."""
    cdef Arena mark = space.temp
    cdef int k, known = -1, n = face.n_dependences
    cdef int* chains = chain_components(face, &space.temp)
    cdef double* drawn = doubles(&space.temp, n)
    cdef double* rest = doubles(&space.temp, n)
    open_matrix(&face.redundancies, face.matrix.arena)
    while face.matrix.count and known < face.redundancies.count < n:
        known = face.redundancies.count
        if not draw_redundancy(face, space, known + 1, drawn):
            return 0
        memcpy(rest, drawn, n * sizeof(double))
        # One pass of Gram-Schmidt would lose orthogonality.
        drop_redundancies(face, rest)
        drop_redundancies(face, rest)
        for k in range(n):
            if chains[n + k]:
                keep_redundancy(face, chains, k, drawn, rest)
        spend(space, 20.0 * (n + face.redundancies.size))
    space.temp = mark
    return 1


cdef int multiply_with_parameters(const Face* face, Workspace* space, double* x, double* changes) except -1 nogil:
    cdef int i, k, n = face.matrix.count
    cdef double* bounds = doubles(&space.temp, 3 * <size_t>n)
    cdef double* by_scores = bounds + n
    cdef double* by_bounds = by_scores + n
    cdef double* shift = face_vector(face, &space.temp)
    cdef const Dependence* each
    cdef bint moved = False
    fill(bounds, 3 * <size_t>n, 0)
    drop_redundancies(face, changes)
    for k in range(face.n_dependences):
        each = face.dependences + k
        if each.row >= 0:
            bounds[each.row] += each.scale * changes[k]
            moved |= changes[k] != 0
        elif each.variable >= 0:
            x[each.variable] += each.scale * changes[k]
    apply_cells(face, x, doubles(&space.temp, largest_hull(face)))
    cdef double size = largest_size(x, face.size)
    # The two effects are found apart, because a low temperature would drown one in the other.
    if meet_rows(face, space, x, NULL, by_scores) == INFINITY:
        return 0
    if moved and meet_rows(face, space, shift, bounds, by_bounds) == INFINITY:
        return 0
    # At a vertex only rounding errors are left, which a low temperature would magnify.
    cdef bint movable = face.temperature > 0 and largest_size(x, face.size) > tolerances.EXACT_ROW * size
    for i in range(face.size):
        x[i] = shift[i] + (x[i] / face.temperature if movable else 0)
    for k in range(face.n_dependences):
        each = face.dependences + k
        if each.row >= 0:
            changes[k] = each.scale * (by_scores[each.row] + face.temperature * by_bounds[each.row])
        else:
            changes[k] = each.scale * x[each.variable] if each.variable >= 0 else 0
    drop_redundancies(face, changes)
    return 1
