# Eisner's algorithm over a shortlist of arcs, in time proportional to the words times the arcs.
# `memory` keeps the list between calls.

from sparsemap._ext.chart cimport Chart


cdef size_t shortlist_memory(size_t n) noexcept nogil

# List the arcs of the best tree, given as parts, and of the next best, by the full chart.
cdef void make_shortlist(
    const Chart* full, const double* scores, int n, bint single_root, const int* best, void* memory
) noexcept nogil

cdef bint best_on_shortlist(const double* scores, int n, bint single_root, int* heads, void* memory) noexcept nogil
