# What the engines know of one factor in one batch item, and the interface of a factor's own solver.

from sparsemap._ext.face cimport Face
from sparsemap._ext.workspace cimport Workspace


# Negative numbers are left for exceptions.
cdef enum Status:
    SOLVED
    STOPPED  # at the iteration limit, or where rounding prevents progress
    ILL_CONDITIONED  # the tight rows are so nearly dependent that a small residual proves nothing
    OUT_OF_RANGE  # the scores differ too much in size, and must be reduced first; see sparsemap/_engine/magnitudes.py
    INFEASIBLE
    BAD_SCORE
    BAD_GOLD
    FORBIDDEN_GOLD


# One item's dimensions, padding removed. The caller sets the first three fields and `Oracle.measure` the rest.
cdef struct Shape:
    int rows
    int cols  # part (row, col) has the index row * cols + col
    const double* settings  # numbers that differ between items, such as a budget
    int width  # places for parts in a vertex
    int extra_width  # places for extra parts, which follow
    size_t scratch  # bytes that `Oracle.best` needs
    Workspace* space  # set before that is called; a long search can `spend` from it, which lets Ctrl-C through


cdef struct Projector


cdef struct Scope:
    void* oracle  # an Oracle, kept alive by its Group
    Shape shape
    int factor  # its number, for messages
    int* literals  # the item's variable for each part: its position, ~position if negated, or PADDING
    int* rows  # the row of the padded scores that each row came from
    int extra_size
    double* extra  # extra scores, divided by the temperature
    double* extra_marginals  # zero until the solve ends
    int* extra_positions
    bint described  # by `Oracle.describe`, so not left to the active set
    bint lazy  # has rows that `Oracle.add_violated` finds on demand
    int start  # of its parts among the program's variables, if a lazy scope's are consecutive; or -1
    Projector* projector  # NULL when rows describe the factor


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
    bint alone  # nothing else is in the program
    double tolerance  # on the duality gap; INFINITY asks the active set for the MAP vertex alone
    long long limit  # on the iterations of one call; -1 for the solver's own
    long long iterations  # of the last call
    double gap
    long long listing  # 0, or the face must list its vertices; above 1 this also seeds their choice
    bint coupled  # rows tie it to other factors, so `finish` must give the smallest face that holds the marginals
