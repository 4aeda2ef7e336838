# A built-in structure: a MAP oracle that also owns its padding and its extra scores, and may offer faster routes.
#
# Every method here has a default, so a new structure starts with `measure` and `best`, and overrides what it needs.

from sparsemap._ext.base.memory cimport Arena
from sparsemap._ext.linalg.faces cimport Face
from sparsemap._ext.model.program cimport Input, Program
from sparsemap._ext.model.scope cimport Scope
from sparsemap._ext.oracle cimport Oracle, Shape


# What `Structure.solve_alone` may spend, and what it has spent.
cdef struct Effort:
    double tolerance  # this and the next are -1 for the solver's own
    long long limit
    long long iterations
    double overshoot  # what the objective has gained because the constraints hold only within the tolerance


cdef class Structure(Oracle):
    cdef readonly bint has_map  # False for linear constraints, whose vertices can be fractional
    cdef bint ranged  # its variables have bounds of their own, in place of 0 and 1
    cdef bint solves_alone  # it overrides `solve_alone`
    cdef bint compares_only  # `best` never adds scores up, so scores of any size lose nothing in it

    # Padding.

    # The factor's own masks have already chosen the scope's kept rows and columns. Drop more of them, given which of
    # a graph's positions are `real`. The padded variables that stay become PADDING, and are always off.
    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil

    # After that: whether nothing is left of the factor. By default, when all its literals are PADDING.
    cdef bint is_padding(self, const Scope* scope) noexcept nogil

    # Whether gold, as one Code for each position, chooses a part that padding has removed.
    cdef bint chooses_padding(self, const Scope* scope, const char* gold) noexcept nogil

    # Extra scores.

    # The factor's extra array of that number has the `size` positions from `start` on. Write at most `size` of them to
    # `positions`: those that the scope's kept rows and columns use. Return their count. By default it is all.
    # `best` gets the listed scores of all arrays end to end, and an extra part is an index into that list.
    cdef int locate_extra(self, const Scope* scope, int array, int start, int size, int* positions) noexcept nogil

    # Whether a listed extra part involves a PADDING literal, so that its score is ignored.
    cdef bint pads_extra(self, const Scope* scope, int part) noexcept nogil

    # Routes to speed.

    # For a lone factor, in place of all the stages of a solve: read the program's input, check any gold, and leave an
    # open program with the marginals and positions of the parts that the solution or gold has on. Open and write the
    # face too. Returns SOLVED, INFEASIBLE, or STOPPED to leave the item to the engines, such as for a bad score.
    cdef int solve_alone(self, Program* program, Scope* scope, Face* face, Effort* effort) except -1 nogil

    # For a lone factor with a penalty, before it joins the program: leave out parts that its scores show to stay at
    # zero. This may replace the scope's literals, shape and structure. Gold's parts and bad scores must stay.
    cdef int prune(self, Scope* scope, const Input* source, Arena* arena) except -1 nogil

    # The same for the only factor of a graph, whose other variables are free. It may drop rows and their extra scores.
    # Returns 0 if none is left.
    cdef int prune_in_graph(self, Scope* scope, const Input* source, Arena* arena) except -1 nogil

    # How many scores can change when a structure gives up one part, or infinity. The default suits all 0/1 vertices.
    # A valued structure that overrides it gets the fast route for fills; see extremes.pxd.
    cdef double largest_exchange(self, const Shape* shape) noexcept nogil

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

    # Add the factor to the program as blocks and rows, or with its own projector. Returning 0 leaves it to the
    # active set. A scope that has parameters must be described, since the active set finds no multipliers.
    cdef int describe(self, Program* program, Scope* scope) except -1 nogil

    # For a lazy scope: add rows that program.marginals violate by more than `slack`. Returns 0 if all its rows
    # are sure to hold wherever the same parts are in use.
    cdef int add_violated(self, Program* program, Scope* scope, double slack) except -1 nogil

    # For a scope described by rows: write the extra marginals, and add to face.lifts how each follows from the
    # variables. `slots` maps the program's variables to the face's, or to -1.
    cdef int finish_extra(self, Program* program, Scope* scope, Face* face, const int* slots) except -1 nogil


# The oracle itself if it is a Structure, and otherwise one with its two methods and the defaults.
cdef Structure as_structure(Oracle oracle)

# For `drop_padding`: keep the rows that have at least `least` real parts, or the columns that have one.
cdef void drop_padded_rows(Scope* scope, const char* real, int least) noexcept nogil
cdef void drop_padded_cols(Scope* scope, const char* real) noexcept nogil

# For `locate_extra`, where the array has an equal share for each row from `first_row` on. The first `first_row` kept
# rows get none, so with 1 each row has the scores of the step that leads into it.
cdef int locate_by_row(const Scope* scope, int first_row, int start, int size, int* positions) noexcept nogil
