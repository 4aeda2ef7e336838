from sparsemap._ext.face cimport Face
from sparsemap._ext.newton cimport Limits, Outcome
from sparsemap._ext.program cimport Program


# As `optimise`, but without the penalty: solves the linear program.
cdef int optimise_linear(Program* program, Face* face, Limits limits, Outcome* outcome) except -1 nogil
