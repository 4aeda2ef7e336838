# Dual Newton, over a program's blocks and rows. newton.pyx explains the method.

from sparsemap._ext.linalg.faces cimport Face
from sparsemap._ext.model.program cimport Program


cdef struct Limits:
    double tolerance  # on the residual
    long long iterations
    bint may_give_up  # stop once the active set, on this lone factor, would have been faster
    bint with_face  # leave the finished face of a solved program, so that one search for lazy rows serves both
    bint may_restart  # from the answer of an interior-point method, whose steps `iterations` does not limit
    bint with_multipliers  # the caller reads those too


cdef struct Outcome:
    long long iterations
    double residual  # the worst violation of a row's optimality condition
    double gap
    double overshoot  # what the objective gains from the residual, to first order


# Leaves the solution in program.marginals, and returns a Status. `face` is used as scratch.
cdef int optimise(Program* program, Face* face, Limits limits, Outcome* outcome) except -1 nogil

# For a program without a penalty: divide the scores by their typical size, and return that.
cdef double normalise(Program* program) except -1 nogil

# As `optimise`, for the normalised linear program. `start` is NULL, or a vertex that another solver found, which is
# then only confirmed and made precise.
cdef int optimise_linear(
    Program* program, Face* face, Limits limits, double unit, const double* start, Outcome* outcome
) except -1 nogil

# The distance within which a bound is taken to be met.
cdef double tie_for(const Program* program, double residual) noexcept nogil

# Build the face of a finished solve, and write the extra marginals.
cdef int finish_face(Program* program, Face* face, double tie) except -1 nogil

# The part of that for the factors that rows describe.
cdef int finish_extras(Program* program, Face* face, const int* slots) except -1 nogil

# And the part for the parameters that are added to the scores of parts.
cdef int add_part_dependences(const Program* program, Face* face, const int* slots) except -1 nogil

# Ask each lazy scope for rows that the marginals violate by more than `slack`. Returns whether there are any.
# If `at_risk` is given, it is set unless the rows are sure to hold all over the face.
cdef int add_lazy_rows(Program* program, double slack, bint* at_risk=*) except -1 nogil

# Add tight lazy rows to the finished face, until a small step along it stays feasible. The rows are off by `residual`.
# That also tests the marginals themselves: it returns 1, and stops, if they violate a new row.
cdef int add_tight_rows(Program* program, Face* face, double residual) except -1 nogil

# Whether no point of the blocks satisfies the rows combined by `direction`. If so, their factors are blamed.
cdef int proves_conflict(Program* program, const double* direction) except -1 nogil

# Whether the marginals and the face's Jacobian are good to tolerances.ACCURACY.
cdef int is_well_conditioned(Program* program, const Face* face, double residual) except -1 nogil

# Make a linear program's solution whole where it is so up to rounding, unless that breaks a row.
cdef int round_solution(Program* program) except -1 nogil
