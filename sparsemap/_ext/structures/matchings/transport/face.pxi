"""Writes the face of a plan, whose rows are sums, and says how the masses and capacities enter it.

Without parameters, the face's graph is the free cells. With them it also has the lines that have no mass. If the
capacities are parameters, each full cell is one more row, whose only edge goes to one more column, which is fixed.
"""


# For each node of that graph.
cdef struct Nodes:
    double* prices
    int* partners  # for a line with no flow, as `best_partner` gives it; otherwise -1
    int* served  # for a row, the first column whose partner it is, and for that column the next; or -1


cdef inline int best_partner(
    const Reading* item, const Flows* flows, Py_ssize_t line, bint is_row, bint is_open, double* price
) noexcept nogil:
    """For a line with no flow: the one on the other side that would serve a little mass, or -1. Sets its price."""
    cdef Py_ssize_t k, m = item.problem.n_cols
    cdef int literal, best = -1
    cdef double gain, top = 0 if is_open else -INFINITY
    for k in range(m if is_row else item.problem.n_rows):
        literal = literal_at(item, line, k) if is_row else literal_at(item, k, line)
        if literal != PADDING and (capacity_at(item, line, k) if is_row else capacity_at(item, k, line)) > 0:
            gain = input_score(item.source, literal) - flows.prices[k if is_row else m + k]
            if gain > top:
                best, top = k, gain
    price[0] = top if best >= 0 else 0
    return best


cdef int attach_empty_lines(const Reading* item, const Flows* flows, Bipartite* graph, Nodes* nodes) except -1 nogil:
    """A mass of zero gets the derivative from above, through one cell that is about to be used."""
    cdef Arena* arena = &item.problem.space.item
    cdef int i, j, m = item.problem.n_cols, n = item.problem.n_rows, size = graph.n_rows + graph.n_cols
    cdef int first_row = graph.n_cols
    cdef bint open_rows = item.at_most and item.transposed, open_cols = item.at_most and not item.transposed
    nodes[0] = Nodes(doubles(arena, size), ints(arena, size), ints(arena, size))
    memset(nodes.partners, -1, size * sizeof(int))
    memset(nodes.served, -1, size * sizeof(int))
    fill(nodes.prices, size, 0)
    memcpy(nodes.prices, flows.prices, m * sizeof(double))
    memcpy(nodes.prices + first_row, flows.prices + m, n * sizeof(double))
    for i in range(n, item.rows.count):
        j = nodes.partners[first_row + i] = best_partner(item, flows, i, True, open_rows, nodes.prices + first_row + i)
        graph.diagonal[first_row + i] = 0 if j >= 0 else INFINITY
    for j in range(item.cols.count):
        if j >= m or (flows.tight[j] and flows.columns[j].total == 0):
            i = nodes.partners[j] = best_partner(item, flows, j, False, open_cols, nodes.prices + j)
            graph.diagonal[j] = 0 if i >= 0 else INFINITY
            if i >= 0:
                nodes.served[j], nodes.served[first_row + i] = nodes.served[first_row + i], j
    return 0


cdef inline void add_edge(Face* face, int position, int column) noexcept nogil:
    face.sums.columns[add_variable(face, 1, position)] = column
    face.sums.diagonal[column] += 1


cdef inline void end_row(Face* face, int row) noexcept nogil:
    face.sums.ends[row] = face.size
    face.sums.diagonal[face.sums.n_cols + row] += face.size - face.sums.starts[row]


cdef void add_free_cells(const Reading* item, const Flows* flows, const Nodes* nodes, Face* face) noexcept nogil:
    """`nodes` is NULL if there are no parameters. A row's only free cell then cannot move."""
    cdef const Support* support = &flows.support
    cdef int i, j, m = item.problem.n_cols, n = item.problem.n_rows, first_row = face.sums.n_cols
    face.sums.starts[0] = 0
    for i in range(n if nodes == NULL else item.rows.count):
        if i >= n:
            j = nodes.partners[first_row + i]
            if j >= 0:
                add_edge(face, literal_at(item, i, j), j)
        elif nodes != NULL or not flows.tight[m + i] or support.ends[i] - support.starts[i] > 1:
            for j in support.columns[support.starts[i]:support.ends[i]]:
                add_edge(face, literal_at(item, i, j), j)
        j = -1 if nodes == NULL else nodes.served[first_row + i]
        while j >= 0:
            add_edge(face, literal_at(item, i, j), j)
            j = nodes.served[j]
        end_row(face, i)


cdef void add_full_cells(const Reading* item, const Flows* flows, Face* face) noexcept nogil:
    cdef int i, j, row = item.rows.count
    for i in range(item.problem.n_rows):
        for j in flows.support.columns[flows.support.ends[i]:flows.support.starts[i + 1]]:
            add_edge(face, literal_at(item, i, j), face.sums.n_cols - 1)
            face.sums.diagonal[face.sums.n_cols + row] = 0
            end_row(face, row)
            row += 1


cdef void choose_prices(const Reading* item, const Bipartite* graph, const Nodes* nodes) noexcept nogil:
    """Where all sums are met, adding a number to the columns' prices and taking it from the rows' changes nothing.

    The prices of sums that may fall short then start at zero. Otherwise the least prices are chosen. Lines
    with no flow do not count, since their prices may come from fills.
    """
    cdef double* prices = nodes.prices
    cdef int node, sign, count = 0, size = graph.n_cols + item.rows.count
    cdef double shift = INFINITY if item.at_most else 0
    for node in range(size):
        sign = 1 if node < graph.n_cols else -1
        if graph.diagonal[node] == INFINITY or nodes.partners[node] >= 0:
            continue
        if item.at_most and (sign < 0) == item.transposed:
            shift = min(shift, prices[node])
        elif not item.at_most:
            shift, count = shift + sign * prices[node], count + 1
    shift = (-shift if item.transposed else shift) if item.at_most else shift / max(count, 1)
    for node in range(size):
        prices[node] -= shift if node < graph.n_cols else -shift


cdef int depend_on_masses(const Reading* item, const Nodes* nodes, Face* face) except -1 nogil:
    cdef const Side* side
    cdef int k, line, node, parameter
    for k in range(2):
        side = &item.rows if k else &item.cols
        for line in range(side.count):
            parameter = parameter_of(item.scope, side.array, side.kept[side.lines[line]])
            node = k * face.sums.n_cols + line
            if parameter >= 0 and face.sums.diagonal[node] < INFINITY:
                depend_on_bound(face, parameter, node, 1, nodes.prices[node] / item.source.coldness)
    return 0


cdef int depend_on_capacities(
    const Reading* item, const Flows* flows, const Nodes* nodes, const Components* components, Face* face, char* cancels
) except -1 nogil:
    """A capacity is the bound of its own row, and what its cell holds is missing from the sums of two more.

    Within one component those two cancel, and so they are no part of its redundancy. `cancels` marks them.
    """
    cdef int i, j, k, node, parameter, row = face.sums.n_cols + item.rows.count
    cdef int[2] ends
    cdef double gain
    for i in range(item.problem.n_rows):
        for k in range(flows.support.ends[i], flows.support.starts[i + 1]):
            j = flows.support.columns[k]
            ends[0], ends[1] = face.sums.n_cols + i, j
            parameter = parameter_of(item.scope, CAPACITIES, cell_at(item, i, j))
            gain = input_score(item.source, literal_at(item, i, j)) - item.source.penalised * flows.amounts[k]
            depend_on_bound(face, parameter, row, 1, gain / item.source.coldness)
            row += 1
            for node in ends:
                if face.sums.diagonal[node] < INFINITY:
                    cancels[face.n_dependences] = root_of(components, ends[0]) == root_of(components, ends[1])
                    depend_on_bound(face, parameter, node, -1, nodes.prices[node] / item.source.coldness)
    return 0


cdef int add_redundancies(Face* face, const Components* components, const char* cancels, Arena* arena) except -1 nogil:
    """In a component without a fixed node, the rows' sums and the columns' have the same total."""
    cdef int* firsts = <int*>memset(ints(arena, components.ground + 1), -1, (components.ground + 1) * sizeof(int))
    cdef int* following = ints(arena, face.n_dependences)
    cdef const Dependence* each
    cdef Entry* entry
    cdef int k, root, start
    for k in range(face.n_dependences):
        if not cancels[k]:
            root = root_of(components, face.dependences[k].row)
            following[k], firsts[root] = firsts[root], k
    open_matrix(&face.redundancies, arena)
    reserve(&face.redundancies, face.n_dependences)
    for root in range(components.ground):
        k, start = firsts[root], face.redundancies.size
        while k >= 0:
            each = face.dependences + k
            append(&face.redundancies, k, each.scale if each.row < face.sums.n_cols else -each.scale)
            k = following[k]
        for entry in face.redundancies.entries[start:face.redundancies.size]:
            entry.coefficient /= sqrt(face.redundancies.size - start)
        if firsts[root] >= 0:
            close_row(&face.redundancies, -1)
    return 0


cdef int open_plan_face(const Reading* item, const Flows* flows, Face* face, int n_rows, int n_cols) except -1 nogil:
    """Nodes that the problem does not have start as fixed ones."""
    cdef int i, m = item.problem.n_cols, n = item.problem.n_rows
    open_sums_face(face, &item.problem.space.item, <size_t>flows.support.starts[n] + n_rows + n_cols, n_rows, n_cols)
    fill(face.sums.diagonal, n_rows + n_cols, INFINITY)
    for i in range(n + m):
        face.sums.diagonal[i if i < m else n_cols + i - m] = 0 if flows.tight[i] else INFINITY
    return 0


cdef int write_face_with_parameters(const Reading* item, const Flows* flows, Face* face) except -1 nogil:
    cdef Arena* arena = &item.problem.space.item
    cdef Components components
    cdef Nodes nodes
    cdef int i, n_full = 0
    if parameter_of(item.scope, CAPACITIES, 0) >= 0:
        for i in range(item.problem.n_rows):
            n_full += flows.support.starts[i + 1] - flows.support.ends[i]
    open_plan_face(item, flows, face, item.rows.count + n_full, item.cols.count + (n_full > 0))
    attach_empty_lines(item, flows, &face.sums, &nodes)
    add_free_cells(item, flows, &nodes, face)
    if n_full:
        add_full_cells(item, flows, face)
    close_cell(face, FREE, 0)
    if not item.problem.open_cols:
        choose_prices(item, &face.sums, &nodes)
    find_components(&components, &face.sums, NULL, arena)
    cdef size_t most = components.ground + 2 * <size_t>n_full
    cdef char* cancels = <char*>memset(take(arena, most), 0, most)
    depend_on_masses(item, &nodes, face)
    if n_full:
        depend_on_capacities(item, flows, &nodes, &components, face, cancels)
    return add_redundancies(face, &components, cancels, arena)


cdef int write_face(const Reading* item, const Flows* flows, Face* face) except -1 nogil:
    if item.scope.parameters != NULL:
        return write_face_with_parameters(item, flows, face)
    open_plan_face(item, flows, face, item.problem.n_rows, item.problem.n_cols)
    add_free_cells(item, flows, NULL, face)
    close_cell(face, FREE, 0)
    return 0
