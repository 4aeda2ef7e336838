from sparsemap._ext.chart cimport Chart


# For each arc, write the score of the best projective tree that has it to best[dependent, head].
# `chart` is Eisner's full chart, after read_tree. `spare` holds 4 n^2 + 2 n + 1 numbers.
cdef void score_arcs(
    const Chart* chart, const double* scores, int n, bint single_root, double* best, double* spare
) noexcept nogil
