# Proofs of infeasibility.

from sparsemap._ext.program cimport Program


# Whether no point of the blocks satisfies the rows combined by `direction` (Farkas's lemma).
# If so, the factors that the proof uses are blamed.
cdef int proves_conflict(Program* program, const double* direction) except -1 nogil
