# The face that a solution lies on, which is all that a derivative needs.
#
# Its variables are the parts that can move. They are split into cells, each with a simple Jacobian J,
# and tied by rows A x = 0. The Jacobian of the whole solution is J - J A' (A J A')^+ A J.

from sparsemap._ext.rows cimport Rows
from sparsemap._ext.triangle cimport Triangle
from sparsemap._ext.workspace cimport Arena


cdef enum CellKind:
    FREE  # each variable moves alone
    GROUP  # the variables keep their sum
    HULL  # the variables stay in the affine hull of some vertices
    PEELED  # only for a distribution: a hull without a factor; see peeling.pxd


cdef struct Hull:
    Triangle factor  # of the vertices' weighted Gram matrix, plus one
    double* ones  # factor^-1 (1, ..., 1)
    int* vertices  # factor.size lists of `width` indices; -1 is an unused place, and reads or writes x[-1]
    int width
    double* mixture  # the vertices' probabilities
    # Real-valued vertices have a width of zero. Each is `length` numbers, for the variables from `first` on.
    double* values
    int first, length
    double scale  # their Gram matrix is that of values / scale


cdef struct Cell:
    CellKind kind
    int start
    int end
    Hull hull  # only for HULL; indices are those of the face


cdef struct Face:
    double temperature  # the Jacobian in the caller's units is divided by this
    int size
    double* softness  # 1 / the variable's weight in the penalty
    int* positions  # of each variable in the item's scores and then its extra scores, or -1
    int n_cells
    Cell* cells
    Rows rows
    bint spanned  # instead, all cells are FREE and the rows are directions that span the face
    Rows lifts  # extra parts that are linear in the variables; the tag is the part's position


cdef int open_face(Face* face, Arena* arena, Py_ssize_t variables, Py_ssize_t cells) except -1 nogil

# Vectors over a face start with a zero at index -1.
cdef double* face_vector(const Face* face, Arena* arena) except NULL nogil

# The two halves of a hull's Jacobian: J x = from_coordinates(to_coordinates(x)). The second adds to x.
cdef void to_coordinates(const Hull* hull, const double* x, double* coordinates) noexcept nogil
cdef void from_coordinates(const Hull* hull, double* coordinates, double* x) noexcept nogil

# The last step of to_coordinates, which keeps the probabilities' sum fixed.
cdef void centre(const Hull* hull, double* coordinates) noexcept nogil

# x = J x. `scratch` holds a number for each vertex of the largest hull.
cdef void apply_cells(const Face* face, double* x, double* scratch) noexcept nogil
cdef int largest_hull(const Face* face) noexcept nogil

# A flat copy, measured in doubles. An unpacked face points into it.
cdef size_t packed_size(const Face* face) noexcept nogil
cdef void pack(const Face* face, double* target) noexcept nogil
cdef int unpack(Face* face, Arena* arena, const double* source) except -1 nogil


cdef inline void clear_face(Face* face) noexcept nogil:
    face.size = face.n_cells = face.rows.count = face.rows.size = face.lifts.count = face.lifts.size = 0
    face.spanned = False


cdef inline int add_variable(Face* face, double weight, int position) noexcept nogil:
    face.softness[face.size] = 1 / weight
    face.positions[face.size] = position
    face.size += 1
    return face.size - 1


cdef inline Cell* close_cell(Face* face, CellKind kind, int start) noexcept nogil:
    cdef Cell* cell = face.cells + face.n_cells
    cell.kind = kind
    cell.start = start
    cell.end = face.size
    face.n_cells += 1
    return cell
