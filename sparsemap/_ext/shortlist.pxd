# Projective decoding among the trees that come near the best one, in time proportional to the words.
# `memory` keeps them between calls.

from sparsemap._ext.chart cimport Chart


cdef size_t shortlist_memory(size_t n) noexcept nogil

# From the full chart, after read_tree. Returns False if too many trees tie.
cdef bint make_shortlist(const Chart* chart, int n, bint single_root, void* memory) noexcept nogil

# Writes the best tree's parts, in any order, or returns False.
cdef bint best_on_shortlist(const double* scores, int n, int* vertex, void* memory) noexcept nogil
