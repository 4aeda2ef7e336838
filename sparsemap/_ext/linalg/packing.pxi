"""The flat form in which a face is saved for the backward pass."""


cdef enum Mode:
    MEASURE
    WRITE
    READ


cdef struct Cursor:
    Mode mode
    double* data
    size_t at


cdef inline void* transfer(Cursor* cursor, const void* field, size_t size) noexcept nogil:
    """Step over one field of the flat form, and return where the field is now."""
    cdef size_t start = cursor.at
    cursor.at += (size + 7) // 8
    if cursor.mode == WRITE and size:
        memcpy(cursor.data + start, field, size)
    return <void*>(cursor.data + start) if cursor.mode == READ else <void*>field


cdef inline void transfer_numbers(Cursor* cursor, int* first, int* second) noexcept nogil:
    cdef int[2] pair = [first[0], second[0]]
    cdef const int* found = <int*>transfer(cursor, pair, sizeof(pair))
    first[0], second[0] = found[0], found[1]


cdef void transfer_rows(Cursor* cursor, SparseMatrix* rows) noexcept nogil:
    transfer_numbers(cursor, &rows.count, &rows.size)
    rows.starts = <int*>transfer(cursor, rows.starts, (rows.count + 1) * sizeof(int))
    rows.tags = <int*>transfer(cursor, rows.tags, rows.count * sizeof(int))
    rows.entries = <Entry*>transfer(cursor, rows.entries, rows.size * sizeof(Entry))


cdef void transfer_hull(Cursor* cursor, Hull* hull, bint with_factor) noexcept nogil:
    cdef size_t j, count
    transfer_numbers(cursor, &hull.factor.size, &hull.width)
    transfer_numbers(cursor, &hull.first, &hull.length)
    count = hull.factor.size
    hull.scale = (<double*>transfer(cursor, &hull.scale, sizeof(double)))[0]
    hull.mixture = <double*>transfer(cursor, hull.mixture, count * sizeof(double))
    hull.values = <double*>transfer(cursor, hull.values, count * hull.length * sizeof(double))
    hull.ones = <double*>transfer(cursor, hull.ones, count * sizeof(double))
    hull.vertices = <int*>transfer(cursor, hull.vertices, count * hull.width * sizeof(int))
    if cursor.mode == READ:
        hull.factor.data, hull.factor.stride, hull.factor.packed = cursor.data + cursor.at, count, True
    if with_factor:
        for j in range(count):
            transfer(cursor, column(&hull.factor, j) + j, (count - j) * sizeof(double))


cdef void transfer_sums(Cursor* cursor, Bipartite* graph, size_t edges) noexcept nogil:
    transfer_numbers(cursor, &graph.n_rows, &graph.n_cols)
    graph.starts = <int*>transfer(cursor, graph.starts, (graph.n_rows + 1) * sizeof(int))
    graph.ends, graph.columns = graph.starts + 1, <int*>transfer(cursor, graph.columns, edges * sizeof(int))
    graph.diagonal = <double*>transfer(cursor, graph.diagonal, (graph.n_rows + graph.n_cols) * sizeof(double))


cdef void transfer_factor(Cursor* cursor, Factorisation* factor) noexcept nogil:
    cdef Pattern* pattern = &factor.pattern
    pattern.count = (<int*>transfer(cursor, &pattern.count, sizeof(int)))[0]
    pattern.order = <int*>transfer(cursor, pattern.order, pattern.count * sizeof(int))
    pattern.starts = <int*>transfer(cursor, pattern.starts, (pattern.count + 1) * sizeof(int))
    pattern.ranks = <int*>transfer(cursor, pattern.ranks, pattern.starts[pattern.count] * sizeof(int))
    factor.values = <double*>transfer(cursor, factor.values, pattern.starts[pattern.count] * sizeof(double))


cdef void transfer_face(Cursor* cursor, Face* face) noexcept nogil:
    """The one description of the flat form, for measuring, writing and reading."""
    cdef int c, kind, start = 0, flags = face.spanned + 2 * (face.n_dependences > 0) + 4 * (face.sums.n_rows > 0)
    cdef Cell* cell
    transfer_numbers(cursor, &face.size, &face.n_cells)
    face.temperature = (<double*>transfer(cursor, &face.temperature, sizeof(double)))[0]
    flags += 8 * face.ordered + 16 * (face.factor.values != NULL)
    flags = (<int*>transfer(cursor, &flags, sizeof(int)))[0]
    face.spanned, face.ordered = flags & 1, flags & 8 != 0
    if face.ordered:
        face.factor_cost = (<double*>transfer(cursor, &face.factor_cost, sizeof(double)))[0]
    if flags & 16:
        transfer_factor(cursor, &face.factor)
    face.softness = <double*>transfer(cursor, face.softness, face.size * sizeof(double))
    face.positions = <int*>transfer(cursor, face.positions, face.size * sizeof(int))
    for c in range(face.n_cells):
        cell = face.cells + c
        kind = cell.kind
        transfer_numbers(cursor, &kind, &cell.end)
        cell.kind, cell.start = <CellKind>kind, start
        start = cell.end
        if kind == HULL or kind == PEELED or kind == SPLIT:
            transfer_hull(cursor, &cell.hull, kind == HULL)
        elif kind == CIRCULATION:
            transfer_numbers(cursor, &cell.n_edges, &cell.end)
            cell.edges = <Hyperedge*>transfer(cursor, cell.edges, cell.n_edges * sizeof(Hyperedge))
    transfer_rows(cursor, &face.matrix)
    transfer_rows(cursor, &face.lifts)
    if flags & 2:
        face.n_dependences = (<int*>transfer(cursor, &face.n_dependences, sizeof(int)))[0]
        face.dependences = <Dependence*>transfer(cursor, face.dependences, face.n_dependences * sizeof(Dependence))
        transfer_rows(cursor, &face.redundancies)
    if flags & 4:
        transfer_sums(cursor, &face.sums, face.size)


cdef size_t packed_size(const Face* face) noexcept nogil:
    cdef Cursor cursor = Cursor(MEASURE, NULL, 0)
    transfer_face(&cursor, <Face*>face)
    return cursor.at


cdef void pack(const Face* face, double* target) noexcept nogil:
    cdef Cursor cursor = Cursor(WRITE, target, 0)
    transfer_face(&cursor, <Face*>face)


cdef void set_packed_temperature(double* packed, double temperature) noexcept nogil:
    packed[1] = temperature


cdef int unpack(Face* face, Arena* arena, const double* source) except -1 nogil:
    cdef Cursor cursor = Cursor(READ, <double*>source, 0)
    memset(face, 0, sizeof(Face))
    face.cells = <Cell*>take(arena, (<const int*>source)[1] * sizeof(Cell))
    transfer_face(&cursor, face)
    return 0
