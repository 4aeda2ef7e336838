# Extra scores that are small beside the penalty make the problem nearly a linear program, on which the active set
# swings from side to side. Asking the oracle about a point near the best one so far damps that (Wentges' smoothing).

from sparsemap._ext.vertices cimport ActiveSet


# Leaves a candidate and returns 1, if it improves on the active vertices by more than the tolerance.
cdef int find_steady_candidate(ActiveSet* self) except -1 nogil
