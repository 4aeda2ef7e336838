from sparsemap._ext.linalg.faces cimport Face
from sparsemap._ext.model.program cimport Program
from sparsemap._ext.model.scope cimport Listing


# `face` comes in as the solution's. Returns 0 if the mixture would not span it, or its derivative would be steep.
cdef int peel(Program* program, Face* face, double tie, Listing listing) except -1 nogil
