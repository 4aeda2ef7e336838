# The face that a solution lies on, which is all that a derivative needs.
#
# Its variables are the parts that can move. They are split into cells, each with a simple Jacobian J,
# and tied by the rows A x = 0 of its matrix.
# The Jacobian of the whole solution is J - J A' (A J A')^+ A J.
#
# A *parameter* is a number of a constraint that gets a derivative, such as a row's bound. If an item has any, its face
# also says how each one enters. sensitivity.pxi has the derivatives that follow.

from sparsemap._ext.base.memory cimport Arena, Workspace, enlarged
from sparsemap._ext.base.vectors cimport add_at
from sparsemap._ext.linalg.sparse cimport SparseMatrix
from sparsemap._ext.linalg.sparse_cholesky cimport Factorisation


cdef enum:
    SEVERAL = 8  # right sides that one pass over a Cholesky factor serves


# A lower Cholesky factor that can lose a row. Columns are contiguous, so every update is a vector loop.
cdef struct Triangle:
    double* data  # the diagonal holds reciprocals
    int size
    int stride  # between columns
    bint packed  # no room above the diagonal; stride == size


cdef inline double* column(const Triangle* factor, Py_ssize_t j) noexcept nogil:
    """Entry (i, j), for i >= j, is column(j)[i]."""
    return factor.data + j * factor.stride - (j * (j + 1) // 2 if factor.packed else 0)
cdef void solve_lower(const Triangle* factor, double* x) noexcept nogil
cdef void solve_upper(const Triangle* factor, double* x) noexcept nogil

# For that many right sides at once, as x[row, side].
cdef void solve_lower_several(const Triangle* factor, double* x) noexcept nogil

# Drop row and column j of the factored matrix. `first` and `second` are results of solve_lower, and stay so.
cdef void remove_row(Triangle* factor, int j, double* first, double* second) noexcept nogil


cdef enum CellKind:
    FREE  # each variable moves alone
    GROUP  # the variables keep their sum
    HULL  # the variables stay in the affine hull of some vertices
    PEELED  # only for a distribution: a hull without a Cholesky factor; see decomposition.pyx
    SPLIT  # the same, for a list that was made by splitting
    CIRCULATION  # the variables are the nodes of a hypergraph; only as the first cell of a face without rows


# An edge takes flow from its head, and passes all of it to each of the two other nodes.
cdef struct Hyperedge:
    int head, left, right


cdef struct Hypergraph:
    int n_nodes, n_edges
    Hyperedge* edges  # the edges into a node precede those out of it
    double* weights  # of each node's squared flow in the penalty; may be 0


# A change of a flow that keeps what enters at the top. A node that has edges passes on all that it gets.
cdef struct Circulation:
    double* flows  # on each edge
    double* through  # each node
    double* advantages  # the scores gain <advantages, flows> from any circulation


# Maximise <scores, through> - sum(weights through^2) / 2, until the advantages have fallen to that share of their size,
# or are about `noise` each. Returns 0, and only the advantages, if they are that small at the start.
cdef int best_circulation(
    const Hypergraph* graph, const double* scores, double share, double noise, Circulation* found, Workspace* space
) except -1 nogil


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
    Hyperedge* edges  # only for CIRCULATION; there are none if they were too many to keep
    int n_edges


# A parameter adds `scale` times itself to a row's bound, or to a variable's score. One that does neither, because its
# row or its variable cannot move, still has a slope. A parameter with several dependences gets their sum.
cdef struct Dependence:
    int parameter  # -1 if the caller does not need it
    int opposite  # where a row's two bounds are equal, the one that would apply if the slope had the other sign; or -1
    int row  # of the face, or -1
    int variable  # of the face, or -1
    bint is_bound  # the slope is a multiplier
    double scale
    double slope  # the derivative of the optimal value; for a bound, `scale` times its row's multiplier


# A graph between rows and columns. Its nodes are the columns and then the rows.
cdef struct Bipartite:
    int n_rows, n_cols
    int* starts  # row i is joined to columns[starts[i]:ends[i]]
    int* ends
    int* columns
    double* diagonal  # for each node, at least its number of edges; INFINITY fixes its unknown at zero


# Overwrites `x`, the right side, with a solution for the matrix that has that diagonal and a 1 for each edge.
# Returns 0 if the length of the residual did not come under `accuracy`.
cdef int solve_bipartite(const Bipartite* graph, Workspace* space, double* x, double accuracy) except -1 nogil


cdef struct Face:
    double temperature  # the Jacobian in the caller's units is divided by this
    int size
    double* softness  # 1 / the variable's weight in the penalty
    int* positions  # of each variable in the item's scores and then its extra scores, or -1
    int n_cells
    Cell* cells
    SparseMatrix matrix
    bint spanned  # instead, all cells are FREE and the rows are directions that span the face
    # If this has rows, its edges are the variables, which are FREE. Row k of the matrix is then stored empty, and
    # stands for the sum over node k's edges, unless that node is fixed. Only `meet_rows` takes such rows.
    Bipartite sums
    SparseMatrix lifts  # terms of other parts, mostly extra ones, in the variables; the tag is the part's position
    bint ordered  # the rows are in a good order for elimination
    double factor_cost  # a guess at what factorising in that order costs, or 0
    Factorisation factor  # see `factorise_face`
    int n_dependences, dependence_room
    Dependence* dependences
    SparseMatrix redundancies  # orthonormal rows over the dependences; the bounds cannot move along these


cdef int open_face(Face* face, Arena* arena, Py_ssize_t variables, Py_ssize_t cells) except -1 nogil

# The same for a face of sums. Its graph has room for that many edges, and is left for the caller to write.
cdef int open_sums_face(Face* face, Arena* arena, Py_ssize_t variables, int n_rows, int n_cols) except -1 nogil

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

# The same for a CIRCULATION cell, which `apply_cells` skips. Returns 0 if the accuracy was not reached.
cdef int apply_circulation(const Face* face, Workspace* space, double* x) except -1 nogil

# A flat copy, measured in doubles. An unpacked face points into it.
cdef size_t packed_size(const Face* face) noexcept nogil
cdef void pack(const Face* face, double* target) noexcept nogil
cdef void set_packed_temperature(double* packed, double temperature) noexcept nogil
cdef int unpack(Face* face, Arena* arena, const double* source) except -1 nogil


cdef inline int check_listed(double structures, double parts) except -1 nogil:
    """Refuse a distribution that is too large, given the number of parts in one structure."""
    if structures * parts > 1 << 28:
        with gil:
            raise MemoryError(f"the distribution's structures would have over {1 << 28} parts in all")
    return 0


cdef inline void add_vertex(const Hull* hull, Py_ssize_t j, double amount, double* x) noexcept nogil:
    cdef Py_ssize_t i
    add_at(x, hull.vertices + j * hull.width, hull.width, amount)
    for i in range(hull.length):
        x[hull.first + i] += amount * hull.values[j * hull.length + i]


cdef inline int least_dimension(const Face* face) noexcept nogil:
    """A lower bound, for a face without hulls. A circulation may have far fewer dimensions than nodes."""
    return face.size - face.n_cells - face.matrix.count - (
        face.cells.end if face.n_cells and face.cells.kind == CIRCULATION else 0
    )


cdef inline void clear_face(Face* face) noexcept nogil:
    face.size = face.n_cells = face.matrix.count = face.matrix.size = face.lifts.count = face.lifts.size = 0
    face.ordered, face.factor_cost, face.factor.values = False, 0, NULL
    face.n_dependences = face.redundancies.count = face.redundancies.size = 0
    face.spanned, face.sums.n_rows = False, 0


cdef inline int add_dependence(Face* face, Dependence dependence) except -1 nogil:
    cdef size_t used = face.n_dependences * sizeof(Dependence)
    if face.n_dependences == face.dependence_room:
        face.dependence_room = max(16, 2 * face.dependence_room)
        face.dependences = <Dependence*>enlarged(
            face.matrix.arena, face.dependences, used, face.dependence_room * sizeof(Dependence)
        )
    face.dependences[face.n_dependences] = dependence
    face.n_dependences += 1
    return 0


cdef inline int depend_on_bound(Face* face, int parameter, int row, double scale, double multiplier) except -1 nogil:
    """The bound of the face's `row` is `scale` times the parameter. Its multiplier is in the units of the scores."""
    return add_dependence(face, Dependence(parameter, -1, row, -1, True, scale, scale * multiplier))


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


cdef struct System:
    const Face* face
    const char* frozen  # rows left out, whose y is zero; may be NULL
    double* damping  # one for each row; the solver raises it where the matrix is singular
    double singular_damping  # what a dependent row gets; INFINITY drops the row
    double accuracy  # of the residual, where the solver is iterative


# Overwrites `y`, the right side, with the solution. Returns 0 if the accuracy was not reached.
cdef int solve_normal(const System* system, Workspace* space, double* y) except -1 nogil

# For a face whose rows are final: if it pays, keep a factorisation with it, which serves all solves without damping.
cdef int factorise_face(Face* face, Workspace* space) except -1 nogil

# x = J A' y, and image = (A J A' + damping) y.
cdef void multiply_normal(
    const System* system, const double* y, double* x, double* scratch, double* image
) noexcept nogil

# x -= J A' (A J A')^+ A x: the nearest point that satisfies the rows. Returns the largest size in
# (A J A')^+ A x, or infinity if the accuracy was not reached.
cdef double enforce_rows(const Face* face, Workspace* space, double* x) except -1 nogil

# The same for the rows A x = bounds, where NULL stands for zeros. Unless `multipliers` is NULL, it gains the
# (A J A')^+ (A x - bounds) that was used.
cdef double meet_rows(
    const Face* face, Workspace* space, double* x, const double* bounds, double* multipliers
) except -1 nogil

# Set face.redundancies. Call once, after the last row and dependence. Returns 0 if the accuracy was not reached.
cdef int find_redundancies(Face* face, Workspace* space) except -1 nogil

# Remove the redundancies from a vector with one number for each dependence, which leaves its least equivalent.
cdef void drop_redundancies(const Face* face, double* values) noexcept nogil

# The Jacobian's product, with parameters. `x` holds changes of the scores, and gets those of the marginals. `changes`
# holds one for each dependence's parameter, and gets those of the slopes. Returns 0 if the accuracy was not reached.
cdef int multiply_with_parameters(const Face* face, Workspace* space, double* x, double* changes) except -1 nogil

cdef void fill_with_noise(double* x, int n, unsigned int seed) noexcept nogil

# A random vector along the face, in the temporary arena. `size` gets what enforce_rows returned for it.
cdef double* random_direction(const Face* face, Workspace* space, unsigned int seed, double* size) except NULL nogil
