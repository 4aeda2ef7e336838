# A few vertices can mix to the optimum without spanning its face: under ties, and when the optimum is deep
# inside a large face. Their Jacobian would be wrong, so the face is completed, with the oracle alone.
# Vertices within `tie` of the best count as optimal.

from sparsemap._ext.face cimport Face
from sparsemap._ext.vertices cimport ActiveSet


# Returns 1 if it has described the face itself, and 0 if it has added vertices, at probability zero, to the hull.
cdef int span(ActiveSet* self, Face* face, const int* positions, double tie) except -1 nogil
