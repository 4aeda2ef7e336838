# Pairs as rows. Pair i is the two literals from stride * i on, and its weight is the scope's extra score i.

from sparsemap._ext.linalg.faces cimport Face
from sparsemap._ext.model.program cimport Program
from sparsemap._ext.model.scope cimport Scope


cdef int describe_pairs(Program* program, Scope* scope, int stride) except -1 nogil
cdef int finish_pairs(Program* program, Scope* scope, int stride, Face* face, const int* slots) except -1 nogil
