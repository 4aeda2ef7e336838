# The face of an active set is the affine hull of its vertices.

from sparsemap._ext.face cimport Face
from sparsemap._ext.vertices cimport ActiveSet


# Adds a HULL cell and sets `slots`, as Projector.add_face does. The renumbered vertices are taken from the temporary
# arena, and last as long as the caller keeps it.
cdef int add_hull(ActiveSet* self, Face* face, const int* positions, int* slots, bint with_extra) except -1 nogil
