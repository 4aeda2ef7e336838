"""Solves the normal equations directly, by a Cholesky factorisation that stores only the matrix's envelope.

The envelope is each row from its first entry that is not zero. Factoring fills in nothing outside it (Jennings, 1966).
"""


# Row i of the lower triangle is stored from column first[i] on, so banded and arrow shapes stay linear.
cdef struct Envelope:
    int count
    int* rows  # the face's rows that take part
    int* first
    double* norms
    int* cell_of  # for each variable
    int* uses  # entries in each group, under its first variable; NULL if the rows are few
    double** lines  # entry (i, j) is lines[i][j]
    double size
    double cost
    double error  # see `safe_pivot`


# The rows that reach a group so far, each with the sum of its entries there.
cdef struct Visits:
    Entry* start
    Entry* end
    double inverse_total  # of the group's softness


# An earlier row's entry in the same variable or hull.
cdef struct Link:
    Link* next
    int row
    double value
    double* coordinates


# Find the envelope, with its size and what factoring it would cost.
cdef int measure_envelope(const System* system, Arena* arena, Envelope* envelope) except -1 nogil:
    cdef const Face* face = system.face
    cdef int* earliest = ints(arena, face.size)
    cdef int* uses = <int*>memset(ints(arena, face.size), 0, face.size * sizeof(int))
    cdef int c, v, row, first, i = 0
    cdef bint few = face.matrix.count <= tuning.FEW_ROWS
    cdef long long links, free_links
    cdef const Entry* entry
    cdef double norm
    envelope.rows, envelope.first = ints(arena, face.matrix.count), ints(arena, face.matrix.count)
    envelope.norms, envelope.cell_of = doubles(arena, face.matrix.count), ints(arena, face.size)
    envelope.size, envelope.cost, envelope.uses = 0, 0, NULL if few else uses
    for c in range(face.n_cells):
        for v in range(face.cells[c].start, face.cells[c].end):
            envelope.cell_of[v], earliest[v] = c, face.matrix.count
    for row in range(face.matrix.count):
        if system.frozen != NULL and system.frozen[row]:
            continue
        first, norm, links, free_links = 0 if few else i, 0, 0, 0
        for entry in face.matrix.entries[face.matrix.starts[row]:face.matrix.starts[row + 1]]:
            v = entry.index
            norm += entry.coefficient * entry.coefficient * face.softness[v]
            if few:
                continue
            if face.cells[envelope.cell_of[v]].kind != FREE:
                v = face.cells[envelope.cell_of[v]].start
                links += uses[v]
            else:
                free_links += uses[v]
            earliest[v] = min(earliest[v], i)
            first = min(first, earliest[v])
            uses[v] += 1
        envelope.rows[i], envelope.first[i], envelope.norms[i] = row, first, norm if norm > 0 else 1
        envelope.size += i - first + 1
        envelope.cost += 15.0 * (free_links + min(links, <long long>(face.n_cells + 2) * i))  # of assembly
        envelope.cost += (i - first + 1.0) * min(i - first + 1.0, envelope.size / (i + 1))
        i += 1
    envelope.count = i
    return 0


cdef Visits* open_visits(const Face* face, const Envelope* envelope, Arena* arena) except NULL nogil:
    cdef Visits* visits = <Visits*>take(arena, face.n_cells * sizeof(Visits))
    cdef size_t most = <size_t>envelope.count * face.n_cells if envelope.uses == NULL else face.matrix.size
    cdef Entry* room = <Entry*>take(arena, (most + face.n_cells) * sizeof(Entry))
    cdef int c, v
    cdef double total
    for c in range(face.n_cells):
        total = 0
        for v in range(face.cells[c].start, face.cells[c].end):
            total += face.softness[v]
        room.index, visits[c] = -1, Visits(room + 1, room + 1, 1 / total)
        room += 1 + (envelope.count if envelope.uses == NULL else envelope.uses[face.cells[c].start])
    return visits


cdef int assemble(const Face* face, Workspace* space, Envelope* envelope) except -1 nogil:
    cdef Arena* arena = &space.temp
    cdef double* line = doubles(arena, <size_t>envelope.size)
    cdef Link* fresh = <Link*>take(arena, 2 * <size_t>face.matrix.size * sizeof(Link))
    cdef Link** by_variable = <Link**>take(arena, (face.size + face.n_cells) * sizeof(Link*))
    cdef Link** by_cell = by_variable + face.size
    cdef int* touched = ints(arena, face.n_cells)
    cdef double* dense = face_vector(face, arena)
    cdef const Entry* entry
    cdef const Cell* cell
    cdef Link* link
    cdef Link* own
    cdef int i, c, v, row, n_touched
    cdef Visits* visits = open_visits(face, envelope, arena)
    cdef Visits* group
    cdef double value, diagonal
    memset(line, 0, <size_t>envelope.size * sizeof(double))
    memset(by_variable, 0, (face.size + face.n_cells) * sizeof(Link*))
    envelope.lines = <double**>take(arena, envelope.count * sizeof(double*))
    for i in range(envelope.count):
        envelope.lines[i] = line - envelope.first[i]
        line += i - envelope.first[i] + 1
    for i in range(envelope.count):
        row, line, n_touched = envelope.rows[i], envelope.lines[i], 0
        diagonal = 0
        for entry in face.matrix.entries[face.matrix.starts[row]:face.matrix.starts[row + 1]]:
            v, c = entry.index, envelope.cell_of[entry.index]
            value = entry.coefficient * face.softness[v]
            if face.cells[c].kind == GROUP:
                group = visits + c
                if (group.end - 1).index != i:
                    group.end[0], group.end, touched[n_touched] = Entry(i, value), group.end + 1, c
                    n_touched += 1
                else:
                    (group.end - 1).coefficient += value
            elif face.cells[c].kind == HULL:
                if by_cell[c] == NULL or by_cell[c].row != i:
                    fresh[0] = Link(by_cell[c], i, 0, NULL)
                    by_cell[c], touched[n_touched] = fresh, c
                    fresh += 1
                    n_touched += 1
                dense[v] += entry.coefficient
                continue
            diagonal += value * entry.coefficient
            link = by_variable[v]
            while link != NULL:
                line[link.row] += value * link.value
                link = link.next
            fresh[0] = Link(by_variable[v], i, entry.coefficient, NULL)
            by_variable[v] = fresh
            fresh += 1
        line[i] = 2 * line[i] + diagonal  # so far it holds the products of a row's repeated variables
        for c in touched[:n_touched]:
            cell = face.cells + c
            if cell.kind == GROUP:
                group = visits + c
                add_entries(group.start, group.end, -(group.end - 1).coefficient * group.inverse_total, line)
                continue
            own = link = by_cell[c]
            own.coordinates = doubles(arena, cell.hull.factor.size)
            to_coordinates(&cell.hull, dense, own.coordinates)
            fill(dense + cell.start, cell.end - cell.start, 0)
            while link != NULL:
                line[link.row] += dot(own.coordinates, link.coordinates, cell.hull.factor.size)
                link = link.next
            spend(space, <double>cell.hull.factor.size * (cell.hull.factor.size + cell.hull.width + i))
    return 0


cdef vectorised factor_line(const System* system, Envelope* envelope, int i, double* y) noexcept nogil:
    """Finish row i of L D L' and of the forward solve. The diagonal holds 1 / D."""
    cdef double* line = envelope.lines[i]
    cdef int j, start, first = envelope.first[i], row = envelope.rows[i]
    cdef double scaled, pivot = line[i] + system.damping[row]
    for j in range(first + 1, i):
        start = max(first, envelope.first[j])
        line[j] -= dot(line + start, envelope.lines[j] + start, j - start)
    for j in range(first, i):
        scaled = line[j] * envelope.lines[j][j]
        pivot -= scaled * line[j]
        y[i] -= scaled * y[j]
        line[j] = scaled
    line[i] = 1 / safe_pivot(pivot, envelope.norms[i], system.singular_damping, system.damping + row, &envelope.error)


cdef int solve_directly(const System* system, Workspace* space, Envelope* envelope, double* y) except -1 nogil:
    cdef double* chosen = doubles(&space.temp, envelope.count)
    cdef const double* line
    cdef int i, j
    assemble(system.face, space, envelope)
    envelope.error = 0
    for i in range(envelope.count):
        chosen[i] = y[envelope.rows[i]]
        factor_line(system, envelope, i, chosen)
        spend(space, envelope.cost / envelope.count)
    fill(y, system.face.matrix.count, 0)
    for i in range(envelope.count):
        chosen[i] *= envelope.lines[i][i]
    for i in range(envelope.count - 1, -1, -1):
        line = envelope.lines[i]
        y[envelope.rows[i]] = chosen[i]
        for j in range(envelope.first[i], i):
            chosen[j] -= line[j] * chosen[i]
    return 0
