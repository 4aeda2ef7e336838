# Tiny extra scores make the problem nearly a linear program, on which the active set needs very many exchanges of
# vertices. Around a guess w of the solution, the scores w + c (scores - w) with c times the extra scores are an
# ordinary problem for a large c. Its solution improves the guess, and c falls step by step to 1. This is the proximal
# point method on the dual.

from sparsemap._ext.vertices cimport ActiveSet


# Gathers the solution's vertices, in at most `limit` further iterations. The first guess is the smoothed centre.
cdef int approach(ActiveSet* self, const double* scores, long long limit) except -1 nogil
