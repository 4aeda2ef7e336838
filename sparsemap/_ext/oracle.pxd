# What a structure gives the engines. An oracle is immutable, and its methods run without the GIL.
#
# `measure` and `best` are enough for exact solutions, losses, gradients and use in graphs.
# The other methods are optional routes to speed.

from sparsemap._ext.face cimport Face
from sparsemap._ext.program cimport Program
from sparsemap._ext.projector cimport Scope, Shape
from sparsemap._ext.workspace cimport Arena


cdef class Oracle:
    cdef readonly bint has_map  # False for linear constraints, whose vertices can be fractional
    cdef readonly bint valued  # vertices hold any real numbers, not just 0 and 1
    cdef bint ranks  # those numbers are ranks, so the scores matter only by their order and their nearness
    cdef bint serial  # only the caller's thread may use it

    # Set shape.width, and if they are not zero, shape.extra_width and shape.scratch.
    cdef void measure(self, Shape* shape) noexcept nogil

    # Write a structure that maximises <scores, parts> + <extra, extra parts> to `vertex`: `width` distinct
    # indices of parts, then `extra_width` indices of extra parts, which may repeat. Unused places hold -1.
    # Scores are finite or -inf. Returns 0 if every structure scores -inf, and 1 otherwise.
    #
    # A `valued` oracle has widths of zero. It writes one double for each part, and then for each extra part,
    # to the start of `scratch`. A part that is scored -inf must be zero.
    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil

    # Right after `best` has found that vertex: note the parts that may matter for similar scores, in the same
    # scratch. Returns whether that is worth using.
    cdef bint shortlist(self, const Shape* shape, const double* scores, const int* best, void* scratch) noexcept nogil

    # As `best`, but faster, because it looks at the shortlist only.
    cdef int best_shortlisted(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil

    # Right after `best`, to speed up the search for the k best: raise `regrets`, which start at zero, to lower bounds
    # on the score that is lost by doing without each part of the vertex, or by adding each other part to them all.
    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil

    # Add the factor to the program without the oracle. Returning 0 leaves it to the active set.
    cdef int describe(self, Program* program, Scope* scope) except -1 nogil

    # For a lazy scope: add rows that program.marginals violate by more than `slack`. Returns 0 if all its rows
    # are sure to hold wherever the same parts are in use.
    cdef int add_violated(self, Program* program, Scope* scope, double slack) except -1 nogil

    # For a scope described by rows: write the extra marginals, and add their lifts to the face.
    # `slots` maps the program's variables to the face's, or to -1.
    cdef int finish_extra(self, Program* program, Scope* scope, Face* face, const int* slots) except -1 nogil

    # Whether padding leaves nothing of the factor. By default, when all its literals are PADDING.
    cdef bint is_padding(self, const Scope* scope) noexcept nogil

    # Whether an extra part involves a padded variable, so that its score is ignored.
    cdef bint pads_extra(self, const Scope* scope, int part) noexcept nogil
