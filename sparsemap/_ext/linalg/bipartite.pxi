"""Solves the normal equations of row sums and column sums, whose matrix is the Laplacian of a bipartite graph.

Trees that hang from the graph are eliminated leaf by leaf, which is exact, and is all that a forest needs. On the rest
the rows are eliminated too, and conjugate gradients find the columns.
"""


# A node that was eliminated into its last neighbour, or with none, into itself.
cdef struct Leaf:
    int node
    int neighbour
    double inverse  # of its pivot


# A row that is left after the leaves.
cdef struct Line:
    const int* columns
    int length
    int node
    double inverse  # of its pivot


cdef inline double inverse_of(double pivot) noexcept nogil:
    """The last node of a tree with no fixed neighbour has a pivot of exactly zero, and may take any value."""
    return 1 / pivot if pivot > 0 else 0


cdef int eliminate_leaves(
    const Bipartite* graph, Arena* arena, double* pivots, double* x, Leaf* leaves
) except -1 nogil:
    """Returns their number. They become fixed nodes."""
    cdef int i, j, first, node, other, live, count = 0, m = graph.n_cols, n = graph.n_rows + m
    cdef int* degrees = <int*>memset(ints(arena, 2 * <size_t>n), 0, 2 * <size_t>n * sizeof(int))
    cdef int* others = degrees + n  # the exclusive or of a node's neighbours, which names the last one
    cdef double inverse
    for i in range(graph.n_rows):
        if pivots[m + i] < INFINITY:
            node = other = 0
            for j in graph.columns[graph.starts[i]:graph.ends[i]]:
                live = pivots[j] < INFINITY
                node, other = node + live, other ^ (j & -live)
                degrees[j], others[j] = degrees[j] + live, others[j] ^ (m + i)
            degrees[m + i], others[m + i] = node, other
    for first in range(n):
        node = first
        while degrees[node] == 1:
            other, inverse = others[node], 1 / pivots[node]
            pivots[node], degrees[node], degrees[other] = INFINITY, 0, degrees[other] - 1
            pivots[other], x[other] = pivots[other] - inverse, x[other] - inverse * x[node]
            others[other] ^= node
            leaves[count], count, node = Leaf(node, other, inverse), count + 1, other
    for node in range(n):
        if degrees[node] == 0 and pivots[node] < INFINITY:
            leaves[count], count, pivots[node] = Leaf(node, node, inverse_of(pivots[node])), count + 1, INFINITY
    return count


cdef vectorised multiply_lines(
    const Line* lines, int n_lines, const double* diagonal, const double* y, double* image, Py_ssize_t n
) noexcept nogil:
    cdef const Line* line
    cdef Py_ssize_t j
    for j in range(n):
        image[j] = diagonal[j] * y[j]
    for line in lines[:n_lines]:
        add_at(image, line.columns, line.length, -line.inverse * sum_at(y, line.columns, line.length))


cdef vectorised update_residual(
    double length, const double* image, const double* inverse, double* residual, double* scaled, Py_ssize_t n,
    double* sizes,
) noexcept nogil:
    """`sizes` gets its squared length, with the preconditioner and without it."""
    cdef Py_ssize_t j
    for j in range(n):
        residual[j] = residual[j] - length * image[j] if inverse[j] != 0 else 0
        scaled[j] = inverse[j] * residual[j]
    sizes[0], sizes[1] = dot(scaled, residual, n), dot(residual, residual, n)


cdef int solve_columns(
    const Line* lines, int n_lines, const double* pivots, Py_ssize_t n, Workspace* space, double* residual, double* y,
    double accuracy,
) except -1 nogil:
    """Conjugate gradients, from y = 0. A fixed column stays there, since its preconditioner is zero."""
    cdef Py_ssize_t j, steps = 10 * n + 100
    cdef double* diagonal = doubles(&space.temp, 5 * n)
    cdef double* inverse = diagonal + n
    cdef double* direction = inverse + n
    cdef double* image = direction + n
    cdef double* scaled = image + n
    cdef double[2] sizes
    cdef double curvature, turn, last = INFINITY, length = 0, cost = 10.0 * n
    for j in range(n_lines):
        cost += 10 + 3 * lines[j].length
    for j in range(n):
        diagonal[j] = pivots[j] if pivots[j] < INFINITY else 0
        inverse[j], direction[j], image[j] = inverse_of(diagonal[j]), 0, 0
    while steps:
        update_residual(length, image, inverse, residual, scaled, n, sizes)
        if not sizes[1] > accuracy * accuracy:  # A NaN is passed on.
            return 1
        turn = sizes[0] / last
        for j in range(n):
            direction[j] = scaled[j] + turn * direction[j]
        multiply_lines(lines, n_lines, diagonal, direction, image, n)
        curvature = dot(direction, image, n)
        if curvature <= 0:
            return 0
        length, last, steps = sizes[0] / curvature, sizes[0], steps - 1
        for j in range(n):
            y[j] += length * direction[j]
        spend(space, cost)
    return 0


cdef int solve_core(
    const Bipartite* graph, Workspace* space, const double* pivots, double* x, double accuracy
) except -1 nogil:
    """For the nodes that are not fixed."""
    cdef int i, solved, m = graph.n_cols
    cdef Line* lines = <Line*>take(&space.temp, graph.n_rows * sizeof(Line))
    cdef Line* end = lines
    cdef const Line* line
    cdef double* residual = <double*>memcpy(doubles(&space.temp, m), x, m * sizeof(double))
    cdef double* y = doubles(&space.temp, m)
    for i in range(graph.n_rows):
        if pivots[m + i] < INFINITY:
            end[0] = Line(
                graph.columns + graph.starts[i], graph.ends[i] - graph.starts[i], m + i, inverse_of(pivots[m + i])
            )
            if x[m + i] != 0:
                add_at(residual, end.columns, end.length, -end.inverse * x[m + i])
            end += 1
    if end == lines:
        return 1
    fill(y, m, 0)
    solved = solve_columns(lines, end - lines, pivots, m, space, residual, y, accuracy)
    for line in lines[:end - lines]:
        x[line.node] = line.inverse * (x[line.node] - sum_at(y, line.columns, line.length))
    for i in range(m):
        x[i] = y[i] if pivots[i] < INFINITY else x[i]
    return solved


cdef int solve_bipartite(const Bipartite* graph, Workspace* space, double* x, double accuracy) except -1 nogil:
    cdef Arena mark = space.temp
    cdef Py_ssize_t i, solved, edges = 0, n_leaves = 0, n = graph.n_rows + graph.n_cols
    cdef double* pivots = <double*>memcpy(doubles(&space.temp, n), graph.diagonal, n * sizeof(double))
    cdef Leaf* leaves = <Leaf*>take(&space.temp, n * sizeof(Leaf))
    cdef Leaf leaf
    for i in range(n):
        x[i] = x[i] if pivots[i] < INFINITY else 0
    for i in range(graph.n_rows):
        edges += graph.ends[i] - graph.starts[i] if pivots[graph.n_cols + i] < INFINITY else 0
    if edges <= tuning.LEAFY_GRAPH * n:
        n_leaves = eliminate_leaves(graph, &space.temp, pivots, x, leaves)
    solved = solve_core(graph, space, pivots, x, accuracy)
    for i in range(n_leaves - 1, -1, -1):
        leaf = leaves[i]
        x[leaf.node] = leaf.inverse * (x[leaf.node] - (x[leaf.neighbour] if leaf.neighbour != leaf.node else 0))
    space.temp = mark
    return solved


cdef double subtract_sums(
    const Face* face, Workspace* space, double* x, const double* bounds, double* multipliers, double accuracy
) except -1 nogil:
    """`subtract_normal_part` for a face whose rows are its `sums`."""
    cdef Arena mark = space.temp
    cdef const Bipartite* graph = &face.sums
    cdef const int* columns = graph.columns
    cdef Py_ssize_t i, k, m = graph.n_cols, n = graph.n_rows + m
    cdef double* y = doubles(&space.temp, n)
    cdef double total, size
    for i in range(n):
        y[i] = 0 if bounds == NULL else -bounds[i]
    for i in range(graph.n_rows):
        total = 0
        for k in range(graph.starts[i], graph.ends[i]):
            total += x[k]
            y[columns[k]] += x[k]
        y[m + i] += total
    size = largest_size(y, n) if solve_bipartite(graph, space, y, accuracy) else INFINITY
    for i in range(graph.n_rows):
        total = y[m + i]
        for k in range(graph.starts[i], graph.ends[i]):
            x[k] -= total + y[columns[k]]
    if multipliers != NULL:
        for i in range(n):
            multipliers[i] += y[i]
    space.temp = mark
    return size
