# Facial reduction, for a factor that shares its variables.
#
# The vertices that tie under a factor's reduced scores can span more than the smallest face that holds its marginals,
# because the multipliers need not be unique. The faces of several factors would then have directions in common that
# leave one of the polytopes. So normal vectors are added to the scores until only the smallest face ties.

from sparsemap._ext.vertices cimport ActiveSet


# Leaves vertices that span that face. Their mixture is no longer the solution.
cdef int span_minimal_face(ActiveSet* self, double tie) except -1 nogil
