from sparsemap._ext.projector cimport Projector, Scope
from sparsemap._ext.workspace cimport Workspace


# A projector for a sequence of two or more positions, whose cost is linear in the length.
# `step` is the distance between its transition matrices.
cdef Projector* new_chain(Scope* scope, Workspace* space, const double* weights, Py_ssize_t step) except NULL nogil
