# What the engines know of one factor in one batch item, and the interface of a solver for one factor.
#
# A *position* is an index into an item's scores and then its extra scores. A *literal* says which variable a factor's
# part stands for: it is a position, or ~position for one minus that variable, or PADDING.

from libc.string cimport memset

from sparsemap._ext.base cimport tolerances
from sparsemap._ext.base.memory cimport Workspace, take
from sparsemap._ext.linalg.faces cimport Face
from sparsemap._ext.oracle cimport Shape


cdef enum:
    PADDING = -2147483647  # a literal that stands for no variable; it counts as 0


# Negative numbers are left for exceptions.
cdef enum Status:
    SOLVED
    STOPPED  # at the iteration limit, or where rounding prevents progress
    ILL_CONDITIONED  # the tight rows are so nearly dependent that a small residual proves nothing
    OUT_OF_RANGE  # the scores differ too much in size, and must be reduced first; see extremes.pxd
    INFEASIBLE
    BAD_SCORE
    BAD_GOLD
    FORBIDDEN_GOLD
    UNBOUNDED  # there is no penalty, and the score has no maximum


# A factor's literals as [row, column], before padding is removed.
cdef struct Grid:
    const int* literals
    int rows, cols


cdef struct Projector


# One factor in one item.
cdef struct Scope:
    void* structure  # a Structure, kept alive by its Group
    Shape shape
    int factor  # its number, for messages
    Py_ssize_t item  # in the batch
    int slice  # among the factors of its group
    Grid padded
    int* kept_rows  # the shape.rows rows of that grid which are not padding
    int* kept_cols  # and its shape.cols columns
    int* literals  # for each part
    int extra_size
    double* extra  # extra scores, divided by the temperature
    double* extra_marginals  # zero until the solve ends
    int* extra_positions
    const int* parameters  # NULL if the factor has none; see `parameter_of`
    bint lone  # the only factor, with a penalty, and no limit or list is asked for; so any solver will do
    bint described  # by `Structure.describe`, so not left to the active set
    bint lazy  # has rows that `Structure.add_violated` finds on demand
    int start  # of its parts among the program's variables, if a lazy scope's are consecutive; or -1
    Projector* projector  # NULL when rows describe the factor


# Whether the face must list the vertices of a mixture, as a distribution needs, and how to choose among mixtures.
cdef struct Listing:
    bint wanted
    bint random
    unsigned int seed


# Solves max <scores, u> + <extra, v> - sum(weights u^2) / 2 over one factor. A concrete solver is a struct
# that starts with this one. It keeps its state between calls, so nearby scores are cheap.
cdef struct Projector:
    # Returns a Status. `scores` must stay unchanged until the next call.
    int (*project)(Projector* self, const double* scores, double* marginals) except -1 nogil
    # Add the face of the last projection, and set each part's index in it (or -1) in `slots`.
    int (*add_face)(Projector* self, Face* face, const int* positions, int* slots) except -1 nogil
    # The same for the final answer: span the whole optimal face, counting differences under `tie` as ties,
    # with the extra parts, whose marginals are also written to the scope.
    int (*finish)(Projector* self, Face* face, const int* positions, int* slots, double tie) except -1 nogil
    Scope* scope
    Workspace* space
    const double* weights

    # What the caller asks for.
    double tolerance  # on the duality gap
    long long limit  # on the iterations of one call; -1 for the solver's own
    bint map_only  # there is no penalty, so the best vertex is the answer
    bint alone  # nothing else is in the program
    bint coupled  # rows tie it to other factors, so `finish` must give the smallest face that holds the marginals
    Listing listing

    # How the last call went.
    long long iterations
    double gap


cdef inline void* new_projector(size_t size, Scope* scope, Workspace* space, const double* weights) except NULL nogil:
    """A zeroed solver of that size, with the default settings. The caller sets its three functions."""
    cdef Projector* self = <Projector*>memset(take(&space.item, size), 0, size)
    self.scope, self.space, self.weights = scope, space, weights
    self.tolerance, self.limit = tolerances.DUALITY_GAP, -1
    return self


cdef inline int parameter_of(const Scope* scope, int array, int entry) noexcept nogil:
    """The item's parameter for that entry of the factor's array of that number, padding included; -1 if it is none."""
    return -1 if scope.parameters == NULL or scope.parameters[array] < 0 else scope.parameters[array] + entry


cdef inline int position_of_literal(int literal) noexcept nogil:
    return literal if literal >= 0 else ~literal


cdef inline bint all_padding(const int* literals, int n) noexcept nogil:
    cdef int literal
    for literal in literals[:n]:
        if literal != PADDING:
            return False
    return True
