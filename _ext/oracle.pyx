"""The base class of MAP oracles; its contract is in oracle.pxd."""

from sparsemap._ext.program cimport all_padding


cdef class Oracle:
    def __cinit__(self):
        self.has_map = True

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width = 0 if self.valued else shape.rows * shape.cols
        shape.scratch = shape.rows * shape.cols * sizeof(double) if self.valued else 0

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} has no MAP oracle")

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

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        return 0

    cdef int add_violated(self, Program* program, Scope* scope, double slack) except -1 nogil:
        return 0

    cdef int finish_extra(self, Program* program, Scope* scope, Face* face, const int* slots) except -1 nogil:
        return 0

    cdef bint is_padding(self, const Scope* scope) noexcept nogil:
        return all_padding(scope.literals, scope.shape.rows * scope.shape.cols)

    cdef bint pads_extra(self, const Scope* scope, int part) noexcept nogil:
        return False

    def as_tables(self, int rows, int cols, extra):
        """None, or the same polytope as tables over runs of parts, for solvers that need explicit rows.

        That is where each run starts, the parts of a run that each cell has on, and the cells' scores in each table.
        """
