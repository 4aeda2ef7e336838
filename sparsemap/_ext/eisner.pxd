# The projective counterpart of arborescence.pxd, with the same conventions. The root precedes all words.

from sparsemap._ext.chart cimport Chart


cdef size_t eisner_scratch(size_t n) noexcept nogil
cdef bint best_projective(const double* scores, int n, bint single_root, int* heads, void* scratch) noexcept nogil

# The chart that best_projective leaves in its scratch.
cdef Chart full_chart(int n, void* scratch) noexcept nogil
