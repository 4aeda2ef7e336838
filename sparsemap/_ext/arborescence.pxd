# Scores are [dependent, head], with the root arc on the diagonal; in `heads` the root's children head themselves.

cdef size_t arborescence_scratch(size_t n) noexcept nogil

# Returns False if no tree has a finite score.
cdef bint best_arborescence(const double* scores, int n, bint single_root, int* heads, void* scratch) noexcept nogil
