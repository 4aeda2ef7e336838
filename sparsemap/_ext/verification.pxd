# Checks on a finished solve whose rows have the caller's coefficients.
#
# Newton's method stops at a small residual. That bounds the error of the marginals only if the tight rows are far
# from dependent, and if no variable hides behind a tiny coefficient.

from sparsemap._ext.face cimport Face
from sparsemap._ext.program cimport Program


# Whether the marginals and the face's Jacobian are good to 1e-6.
cdef int is_well_conditioned(Program* program, const Face* face, double residual) except -1 nogil

# Make a linear program's solution whole where it is so up to rounding, unless that breaks a row.
cdef int round_solution(Program* program) except -1 nogil
