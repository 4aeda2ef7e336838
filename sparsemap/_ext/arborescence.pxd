# Scores are [dependent, head], with the root arc on the diagonal; in `heads` the root's children head themselves.

from sparsemap._ext.workspace cimport Arena


cdef size_t arborescence_scratch(size_t n) noexcept nogil

# Returns False if no tree has a finite score.
cdef bint best_arborescence(const double* scores, int n, bint single_root, int* heads, void* scratch) noexcept nogil

# Then, from the same scratch: for each word, a lower bound on the score that is lost by giving it another head.
cdef int bound_head_regrets(
    const double* scores, int n, const int* heads, void* scratch, double* regrets, Arena* arena
) except -1 nogil
