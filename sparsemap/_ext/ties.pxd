# Under tied scores a lazy row can be tight without ever having been violated. The face would then have directions
# that leave the polytope both ways.

from sparsemap._ext.face cimport Face
from sparsemap._ext.program cimport Program


# Whether two of the face's first variables have the same score.
cdef int has_tied_scores(const Program* program, const Face* face) except -1 nogil

# Add such rows to the finished face, until a small step along it stays feasible. Returns whether there are ties.
cdef int add_tight_rows(Program* program, Face* face) except -1 nogil
