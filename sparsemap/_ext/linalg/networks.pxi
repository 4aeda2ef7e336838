"""The face of a flow needs no general solver: its rows are the nodes of a network, and A J A' is a Laplacian."""


cdef bint read_network(const Face* face, Edge* edges) noexcept nogil:
    """Whether each variable is free, leaves at most one row with -1, and enters at most one with 1.

    If so it is an edge, and an end that it lacks is one more node, after the rows.
    """
    cdef const SparseMatrix* rows = &face.matrix
    cdef const Entry* entry
    cdef int* end
    cdef int i, ground = rows.count
    for i in range(face.size):
        edges[i] = Edge(ground, ground, 1 / face.softness[i])
    for i in range(rows.count):
        for entry in rows.entries[rows.starts[i]:rows.starts[i + 1]]:
            end = &edges[entry.index].head if entry.coefficient > 0 else &edges[entry.index].tail
            if fabs(entry.coefficient) != 1 or end[0] != ground:
                return False
            end[0] = i
    return True


cdef double balance_network(const Face* face, Workspace* space, double* x) except -1 nogil:
    """As `enforce_rows`. Returns NaN, and changes nothing, for any other face or one that is too large."""
    if face.n_cells != 1 or face.cells.kind != FREE or face.sums.n_rows or face.matrix.size > 2 * face.size:
        return NAN
    cdef Arena mark = space.temp
    cdef Edge* edges = <Edge*>take(&space.temp, 2 * face.size * sizeof(Edge))
    cdef int i, n_nodes = face.matrix.count + 1
    cdef double* potentials = doubles(&space.temp, n_nodes)
    cdef double size = NAN
    if read_network(face, edges):
        fill(potentials, n_nodes, 0)
        for i in range(face.size):
            potentials[edges[i].tail] -= x[i]
            potentials[edges[i].head] += x[i]
        memcpy(edges + face.size, edges, face.size * sizeof(Edge))
        if solve_laplacian(edges + face.size, face.size, potentials, n_nodes, space):
            size = largest_size(potentials, n_nodes)
            for i in range(face.size):
                x[i] += face.softness[i] * (potentials[edges[i].tail] - potentials[edges[i].head])
    space.temp = mark
    return size
