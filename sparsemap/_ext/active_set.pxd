# Wolfe's method: the projection onto any polytope that has a MAP oracle.

from sparsemap._ext.projector cimport Scope
from sparsemap._ext.vertices cimport ActiveSet, Scratch
from sparsemap._ext.workspace cimport Workspace


cdef ActiveSet* new_active_set(
    Scope* scope, Workspace* space, const double* weights, const Scratch* shared
) except NULL nogil
