"""The defaults of a structure, and the common ways to shed padding. The contract is in structure.pxd."""

from libc.math cimport INFINITY

from sparsemap._ext.model.scope cimport STOPPED, Grid, all_padding, position_of_literal


cdef class Structure(Oracle):
    def __cinit__(self):
        self.has_map = True

    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        pass

    cdef bint is_padding(self, const Scope* scope) noexcept nogil:
        return all_padding(scope.literals, scope.shape.rows * scope.shape.cols)

    cdef bint chooses_padding(self, const Scope* scope, const char* gold) noexcept nogil:
        return False

    cdef int locate_extra(self, const Scope* scope, int array, int start, int size, int* positions) noexcept nogil:
        cdef int i
        for i in range(size):
            positions[i] = start + i
        return size

    cdef bint pads_extra(self, const Scope* scope, int part) noexcept nogil:
        return False

    cdef int prune(self, Scope* scope, const Input* source, Arena* arena) except -1 nogil:
        return 0

    cdef int prune_in_graph(self, Scope* scope, const Input* source, Arena* arena) except -1 nogil:
        return 1

    cdef double largest_exchange(self, const Shape* shape) noexcept nogil:
        return shape.width + shape.extra_width if self.has_map and not self.valued else INFINITY

    cdef bint shortlist(self, const Shape* shape, const double* scores, const int* best, void* scratch) noexcept nogil:
        return False

    cdef int best_shortlisted(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        return self.best(shape, scores, extra, vertex, scratch)

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        return 0

    cdef int solve_alone(self, Program* program, Scope* scope, Face* face, Effort* effort) except -1 nogil:
        return STOPPED

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        return 0

    cdef int add_violated(self, Program* program, Scope* scope, double slack) except -1 nogil:
        return 0

    cdef int finish_extra(self, Program* program, Scope* scope, Face* face, const int* slots) except -1 nogil:
        return 0

    def explain_infeasible(self, item, piece, rows, cols, allowed):
        """None, or an error that says why that slice of that item has no structure.

        `rows` and `cols` are those that are not padding, and `allowed` says which of their parts are not forbidden.
        """

    def as_tables(self, int rows, int cols, extra):
        """None, or the same polytope as tables over runs of parts, for solvers that need explicit rows.

        That is where each run starts, the parts of a run that each cell has on, and the cells' scores in each table.
        """


cdef class OracleStructure(Structure):
    cdef Oracle oracle

    def __init__(self, Oracle oracle):
        self.oracle, self.valued, self.serial = oracle, oracle.valued, oracle.serial

    cdef void measure(self, Shape* shape) noexcept nogil:
        self.oracle.measure(shape)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        return self.oracle.best(shape, scores, extra, vertex, scratch)


cdef Structure as_structure(Oracle oracle):
    return oracle if isinstance(oracle, Structure) else OracleStructure(oracle)


cdef int keep_real_lines(
    int* lines, int n, const int* literals, Py_ssize_t stride, int length, Py_ssize_t step, const char* real, int least
) noexcept nogil:
    """Lines are rows or columns. They start `stride` apart, and their `length` parts are `step` apart."""
    cdef int line, j, found, count = 0
    for line in lines[:n]:
        found = 0
        for j in range(length):
            found += real[position_of_literal(literals[line * stride + j * step])] != 0
            if found == least:
                lines[count] = line
                count += 1
                break
    return count


cdef void drop_padded_rows(Scope* scope, const char* real, int least) noexcept nogil:
    cdef Grid grid = scope.padded
    scope.shape.rows = keep_real_lines(
        scope.kept_rows, scope.shape.rows, grid.literals, grid.cols, grid.cols, 1, real, least
    )


cdef void drop_padded_cols(Scope* scope, const char* real) noexcept nogil:
    cdef Grid grid = scope.padded
    scope.shape.cols = keep_real_lines(
        scope.kept_cols, scope.shape.cols, grid.literals, 1, grid.rows, grid.cols, real, 1
    )


cdef int locate_by_row(const Scope* scope, int first_row, int start, int size, int* positions) noexcept nogil:
    cdef int j, row, count = 0, share = size // max(scope.padded.rows - first_row, 1)
    if scope.shape.rows == scope.padded.rows:
        count = share * max(scope.shape.rows - first_row, 0)
        for j in range(count):
            positions[j] = start + j
        return count
    for row in scope.kept_rows[first_row:scope.shape.rows]:
        for j in range(share):
            positions[count + j] = start + (row - first_row) * share + j
        count += share
    return count
