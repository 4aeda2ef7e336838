# Lazy rows are added only once they are violated. Under tied scores one can be tight without ever having been so,
# and the face would then have directions that leave the polytope both ways.

from sparsemap._ext.face cimport Face
from sparsemap._ext.program cimport Program


# Ask each lazy scope for rows that the marginals violate by more than `slack`. Returns whether there are any.
# If `at_risk` is given, it is set unless the rows are sure to hold all over the face.
cdef int add_violated(Program* program, double slack, bint* at_risk=*) except -1 nogil

# Add tight rows to the finished face, until a small step along it stays feasible. The rows are off by `residual`.
# That also tests the marginals themselves: it returns 1, and stops, if they violate a new row.
cdef int add_tight_rows(Program* program, Face* face, double residual) except -1 nogil

# Whether two of the face's variables have the same score.
cdef int has_tied_scores(const Program* program, const Face* face) except -1 nogil
