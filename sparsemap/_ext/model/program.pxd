# One batch item as a quadratic program at temperature 1:
#
#     maximise <scores, u> - sum(weights u^2) / 2, with each block of u in its own polytope, subject to rows.
#
# Factors add to it in terms of literals. The first factor to ask for some variables gets them as a block;
# later ones become rows or, if they have only an oracle, blocks of copies that rows tie to the originals.

from libc.math cimport INFINITY

from sparsemap._ext.base cimport tolerances
from sparsemap._ext.base.arrays cimport Numbers, read
from sparsemap._ext.base.memory cimport Workspace
from sparsemap._ext.linalg.sparse cimport SparseMatrix
from sparsemap._ext.model.scope cimport PADDING, Projector, Scope


# Gold's codes besides 0 and 1.
cpdef enum Code:
    INVALID = 2  # rejected, unless it is in the padding
    CHOSEN = 4  # on, as the choice of a row that may stay empty; so it must not be in a padded column


cdef enum BlockKind:
    BOX  # each variable lies between its bounds, by default 0 and 1
    COUNT  # 0 <= u <= 1, and lower <= sum(u) <= upper; weights are 1
    SOLVER  # a factor with its own projector


cdef struct Block:
    BlockKind kind
    int start
    int end
    int factor
    int lower
    int upper
    double origin  # a COUNT block's scores may all be shifted; this is where zero went
    double threshold  # of its last projection
    bint decided  # that projection was one-hot
    Projector* projector


# Row i compares its sum with `bound`. The multiplier's range says what the row is: all numbers for an
# equality, a half-line for an inequality, and [0, w] for the penalty w * max(0, sum - bound).
cdef struct Constraint:
    double bound
    double lowest
    double highest
    double leeway  # the violation that rounding in the caller's numbers explains
    double multiplier
    double warmer  # the multiplier at the last temperature, while cooling


# The relative rounding errors of a caller's coefficients and bounds, which follow from their dtypes.
cdef struct Rounding:
    double coefficients
    double bounds


# The parameters that two bounds are, or -1. faces.pxd says what a parameter is.
cdef struct Sides:
    int lower
    int upper


# A row, or the bounds of a variable, that has parameters.
cdef struct Tracked:
    int row  # -1 for a variable's bounds
    int variable
    Sides sides  # these are swapped if the scale is negative
    double scale  # a parameter moves its bound by this


# A parameter that is added to the score of a literal. A matrix gets its derivatives through these.
cdef struct TrackedPart:
    int literal
    int parameter


# Where one item's scores come from: score = (scores + margin * (1 - gold)) * coldness.
cdef struct Input:
    Numbers scores
    Numbers extra
    int size  # of the scores; the positions of the extra scores start there
    const char* gold  # may be NULL
    const double* gold_values  # the same as numbers, if some variables are real-valued; or NULL
    double gold_rounding  # their relative error
    double margin
    double coldness  # 1 / temperature, or 1 at temperature 0
    bint penalised  # False at temperature 0
    bint lenient  # each row's bounds are moved out by its leeway


cdef struct Copy:
    int variable
    int original
    bint negated


cdef struct Program:
    Workspace* space
    Input input
    int* homes  # for each position of the input, its variable or -1; all -1 between items

    int size
    int n_valued  # the first variables belong to real-valued factors, and need not lie in [0, 1]
    double* scores  # less A' multipliers, once the solve starts
    double* weights
    double* marginals
    int* positions  # in the input; -1 for a copy
    int* block_of
    double* lower  # this and the next are NULL while all bounds are 0 and 1
    double* upper
    double bound_rounding  # the largest relative error among them
    double magnitude  # of the marginals, in which tolerances are measured; 1 unless variables have such bounds
    size_t room  # for variables
    double stretch  # what `rescale` has multiplied the scores by

    int n_blocks
    Block* blocks
    bint has_solvers  # some block is a SOLVER
    int n_copies
    Copy* copies
    int n_scopes
    Scope* scopes
    SparseMatrix matrix  # its rows are tagged with their factors
    Constraint* constraints
    bint has_coefficients  # some rows have the caller's coefficients
    const int* row_order  # NULL, or all the rows in a good order for elimination
    double factor_cost  # in that order
    double finest  # the smallest size of a coefficient, when the largest in its row is about 1
    int n_tracked, n_tracked_parts
    Tracked* tracked
    TrackedPart* tracked_parts
    int block_room, copy_room, constraint_room, tracked_room, tracked_part_room  # capacities

    int factor  # the one being added
    int n_culprits  # positive once the item is known to be infeasible
    int* culprits  # factors, each listed once; or else the position of one score
    size_t n_factors
    char* blamed  # for each factor, whether it is listed; valid only while there are culprits


# `variables` and `scopes` are upper bounds.
cdef int open_program(Program* program, size_t variables, size_t scopes) except -1 nogil
cdef void close_program(Program* program) noexcept nogil
cdef void blame(Program* program, int factor) noexcept nogil

# Variables in [0, 1], for the literals that have none yet.
cdef int add_free(Program* program, const int* literals, int n) except -1 nogil

# lower <= literal <= upper, where either may be infinite. A new variable gets these in place of 0 and 1. A score of
# -inf still means a value of zero. `rounding` is the bounds' relative error.
cdef int add_bounds(
    Program* program, int literal, double lower, double upper, double rounding, Sides sides
) except -1 nogil

cdef int add_count(Program* program, const int* literals, int n, int lower, int upper) except -1 nogil

# lower <= sum(signs * literals) <= upper. Signs are 1 or -1, and NULL stands for ones. A finite `penalty` is the
# price of each unit of violation. A row of nothing but padding is dropped.
cdef int add_row(
    Program* program, const int* literals, const double* signs, int n, double lower, double upper, double penalty
) except -1 nogil

# The same for a hard row with any coefficients.
cdef int add_weighted_row(
    Program* program, const int* literals, const double* coefficients, int n, double lower, double upper,
    Rounding rounding, Sides sides,
) except -1 nogil

# Give the literals the parameters from `first` on, unless that is -1.
cdef int track_parts(Program* program, const int* literals, int n, int first) except -1 nogil

# For a solved program: turn each bound that has a parameter, and is met within `tie`, into a row with its multiplier.
cdef int release_tracked_bounds(Program* program, double tie) except -1 nogil

# A block for the scope's parts, whose projector the caller sets. Must come before all COUNT blocks.
cdef Block* add_solver_block(Program* program, const Scope* scope) except NULL nogil

# Split each copied variable's score and weight between its copies. Call once, after the last factor.
cdef void share_with_copies(Program* program) noexcept nogil

# Multiply everything that is measured in units of score.
cdef void rescale(Program* program, double ratio) noexcept nogil


cdef inline int row_in_order(const Program* program, int rank) noexcept nogil:
    return rank if program.row_order == NULL else program.row_order[rank]


cdef inline double lower_of(const Program* program, int variable) noexcept nogil:
    return 0 if program.lower == NULL else program.lower[variable]


cdef inline double upper_of(const Program* program, int variable) noexcept nogil:
    return 1 if program.lower == NULL else program.upper[variable]


cdef inline bint is_slack(const Constraint* constraint, double excess) noexcept nogil:
    """Whether the row may differ from its bound in this way, because its multiplier is at the limit on that side."""
    return constraint.multiplier >= constraint.highest if excess > 0 else constraint.multiplier <= constraint.lowest


cdef inline bint is_broken(const Constraint* constraint, double total, double tolerance) noexcept nogil:
    """Whether a hard row with this sum is off by more than its leeway and the tolerance."""
    cdef double excess = total - constraint.bound
    if excess > 0:
        return constraint.highest == INFINITY and excess > constraint.leeway + tolerance
    return constraint.lowest == -INFINITY and -excess > constraint.leeway + tolerance


cdef inline double gold_at(const Input* source, Py_ssize_t position) noexcept nogil:
    if source.gold_values != NULL:
        return source.gold_values[position]
    return source.gold != NULL and source.gold[position] != 0


cdef inline double without_overflow(double score) noexcept nogil:
    """The lowest float would turn into -inf, and so into a ban, when it is divided by a temperature below 1."""
    return tolerances.LOWEST_SCORE if (score < tolerances.LOWEST_SCORE) & (score > -INFINITY) else score


cdef inline double input_score(const Input* source, Py_ssize_t position) noexcept nogil:
    cdef double score = without_overflow(read(source.scores, position))
    if source.gold_values != NULL:
        score += source.margin * (1 - source.gold_values[position])
    elif source.gold != NULL:
        score += 0 if source.gold[position] else source.margin
    return score * source.coldness


cdef inline double literal_value(const Program* program, int literal) noexcept nogil:
    if literal >= 0:
        return program.marginals[program.homes[literal]]
    return 0 if literal == PADDING else 1 - program.marginals[program.homes[~literal]]
