"""The Jacobians of a face's cells, and the flat form in which a face is saved for backward."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memmove, memset

from sparsemap._ext.base.memory cimport doubles, ints, spend, take
from sparsemap._ext.base.vectors cimport (
    Lanes,
    add_at,
    dot,
    fill,
    lane_sum,
    largest_size,
    load,
    minus,
    noise,
    plus_product,
    splat,
    store,
    sum_at,
    vectorised,
)
from sparsemap._ext.linalg.sparse cimport Entry, add_entries, add_row_to, open_matrix, row_dot

include "cholesky.pxi"
include "envelope.pxi"
include "normal_equations.pxi"


cdef int open_face(Face* face, Arena* arena, Py_ssize_t variables, Py_ssize_t cells) except -1 nogil:
    face.softness = doubles(arena, variables)
    face.positions = ints(arena, variables)
    face.cells = <Cell*>take(arena, cells * sizeof(Cell))
    open_matrix(&face.matrix, arena)
    open_matrix(&face.lifts, arena)
    clear_face(face)
    return 0


cdef double* face_vector(const Face* face, Arena* arena) except NULL nogil:
    cdef double* x = doubles(arena, face.size + 1)
    memset(x, 0, (face.size + 1) * sizeof(double))
    return x + 1


cdef void to_coordinates(const Hull* hull, const double* x, double* coordinates) noexcept nogil:
    cdef Py_ssize_t j, count = hull.factor.size
    for j in range(count):
        coordinates[j] = sum_at(x, hull.vertices + j * hull.width, hull.width)
    for j in range(count if hull.length else 0):
        coordinates[j] = dot(x + hull.first, hull.values + j * hull.length, hull.length) / hull.scale
    # Only differences between vertices matter, and what they share would cost accuracy.
    for j in range(count - 1, -1, -1):
        coordinates[j] -= coordinates[0]
    solve_lower(&hull.factor, coordinates)
    centre(hull, coordinates)


cdef void centre(const Hull* hull, double* coordinates) noexcept nogil:
    cdef Py_ssize_t j, count = hull.factor.size
    cdef double total = dot(coordinates, hull.ones, count) / dot(hull.ones, hull.ones, count)
    for j in range(count):
        coordinates[j] -= total * hull.ones[j]


cdef void from_coordinates(const Hull* hull, double* coordinates, double* x) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double amount
    solve_upper(&hull.factor, coordinates)
    for j in range(hull.factor.size):
        add_at(x, hull.vertices + j * hull.width, hull.width, coordinates[j])
    for j in range(hull.factor.size if hull.length else 0):
        amount = coordinates[j] / hull.scale
        for i in range(hull.length):
            x[hull.first + i] += amount * hull.values[j * hull.length + i]
    (x - 1)[0] = 0


cdef void apply_cells(const Face* face, double* x, double* scratch) noexcept nogil:
    cdef Py_ssize_t c, i
    cdef const Cell* cell
    cdef double mean, total
    for c in range(face.n_cells):
        cell = face.cells + c
        if cell.kind == HULL:
            to_coordinates(&cell.hull, x, scratch)
            fill(x + cell.start, cell.end - cell.start, 0)
            from_coordinates(&cell.hull, scratch, x)
            continue
        mean = total = 0
        if cell.kind == GROUP:
            for i in range(cell.start, cell.end):
                mean += face.softness[i] * x[i]
                total += face.softness[i]
            mean /= total
        for i in range(cell.start, cell.end):
            x[i] = face.softness[i] * (x[i] - mean)


cdef int largest_hull(const Face* face) noexcept nogil:
    cdef int c, count = 0
    for c in range(face.n_cells):
        if face.cells[c].kind == HULL:
            count = max(count, face.cells[c].hull.factor.size)
    return count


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
    for j in range(count if with_factor else 0):
        transfer(cursor, column(&hull.factor, j) + j, (count - j) * sizeof(double))


cdef void transfer_face(Cursor* cursor, Face* face) noexcept nogil:
    """The one description of the flat form, for measuring, writing and reading."""
    cdef int c, kind, start = 0
    cdef Cell* cell
    transfer_numbers(cursor, &face.size, &face.n_cells)
    face.temperature = (<double*>transfer(cursor, &face.temperature, sizeof(double)))[0]
    face.spanned = (<bint*>transfer(cursor, &face.spanned, sizeof(bint)))[0]
    face.softness = <double*>transfer(cursor, face.softness, face.size * sizeof(double))
    face.positions = <int*>transfer(cursor, face.positions, face.size * sizeof(int))
    for c in range(face.n_cells):
        cell = face.cells + c
        kind = cell.kind
        transfer_numbers(cursor, &kind, &cell.end)
        cell.kind, cell.start = <CellKind>kind, start
        start = cell.end
        if kind == HULL or kind == PEELED:
            transfer_hull(cursor, &cell.hull, kind == HULL)
    transfer_rows(cursor, &face.matrix)
    transfer_rows(cursor, &face.lifts)


cdef size_t packed_size(const Face* face) noexcept nogil:
    cdef Cursor cursor = Cursor(MEASURE, NULL, 0)
    transfer_face(&cursor, <Face*>face)
    return cursor.at


cdef void pack(const Face* face, double* target) noexcept nogil:
    cdef Cursor cursor = Cursor(WRITE, target, 0)
    transfer_face(&cursor, <Face*>face)


cdef int unpack(Face* face, Arena* arena, const double* source) except -1 nogil:
    cdef Cursor cursor = Cursor(READ, <double*>source, 0)
    memset(face, 0, sizeof(Face))
    face.cells = <Cell*>take(arena, (<const int*>source)[1] * sizeof(Cell))
    transfer_face(&cursor, face)
    return 0
