"""Linear algebra on the face of a solution. faces.pxd says what a face is, and what its Jacobian is."""

from libc.math cimport INFINITY, NAN, fabs, isnan, sqrt
from libc.string cimport memcpy, memmove, memset

from sparsemap._ext.base cimport tolerances, tuning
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
from sparsemap._ext.linalg.laplacians cimport Edge, solve_laplacian
from sparsemap._ext.linalg.sparse cimport (
    Entry,
    add_entries,
    add_row_to,
    append,
    close_row,
    open_matrix,
    reserve,
    row_dot,
)
from sparsemap._ext.linalg.sparse_cholesky cimport (
    Columns,
    Pattern,
    analyse,
    factorise,
    find_order,
    list_columns,
    open_factorisation,
    safe_pivot,
    substitute,
)

include "cholesky.pxi"
include "circulations.pxi"
include "envelope.pxi"
include "bipartite.pxi"
include "networks.pxi"
include "normal_equations.pxi"
include "sensitivity.pxi"
include "packing.pxi"


cdef int open_face(Face* face, Arena* arena, Py_ssize_t variables, Py_ssize_t cells) except -1 nogil:
    face.softness = doubles(arena, variables)
    face.positions = ints(arena, variables)
    face.cells = <Cell*>take(arena, cells * sizeof(Cell))
    open_matrix(&face.matrix, arena)
    open_matrix(&face.lifts, arena)
    face.redundancies.starts, face.dependence_room = NULL, 0
    clear_face(face)
    return 0


cdef int open_sums_face(Face* face, Arena* arena, Py_ssize_t variables, int n_rows, int n_cols) except -1 nogil:
    cdef size_t n = <size_t>n_rows + n_cols
    cdef int* starts = ints(arena, n_rows + 1)
    open_face(face, arena, variables, 1)
    face.sums = Bipartite(n_rows, n_cols, starts, starts + 1, ints(arena, variables), doubles(arena, n))
    face.matrix.count = face.matrix.row_capacity = n
    face.matrix.starts = <int*>memset(ints(arena, n + 1), 0, (n + 1) * sizeof(int))
    face.matrix.tags = <int*>memset(ints(arena, n), -1, n * sizeof(int))
    return 0


cdef double* face_vector(const Face* face, Arena* arena) except NULL nogil:
    cdef double* x = doubles(arena, face.size + 1)
    memset(x, 0, (face.size + 1) * sizeof(double))
    return x + 1


cdef inline double vertex_dot(const Hull* hull, Py_ssize_t j, const double* x) noexcept nogil:
    if hull.length:
        return dot(x + hull.first, hull.values + j * hull.length, hull.length)
    return sum_at(x, hull.vertices + j * hull.width, hull.width)


cdef void to_coordinates(const Hull* hull, const double* x, double* coordinates) noexcept nogil:
    cdef Py_ssize_t j, count = hull.factor.size
    for j in range(count):
        coordinates[j] = vertex_dot(hull, j, x) / hull.scale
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
    cdef Py_ssize_t j
    solve_upper(&hull.factor, coordinates)
    for j in range(hull.factor.size):
        add_vertex(hull, j, coordinates[j] / hull.scale, x)
    (x - 1)[0] = 0


cdef void apply_cells(const Face* face, double* x, double* scratch) noexcept nogil:
    cdef Py_ssize_t c, i
    cdef const Cell* cell
    cdef double mean, total
    for c in range(face.n_cells):
        cell = face.cells + c
        if cell.kind == CIRCULATION:
            continue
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
