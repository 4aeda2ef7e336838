# Entmax for alpha > 2, where order = alpha - 1 exceeds 1.

from sparsemap._ext.base.vectors cimport Vector


# Write the probabilities of a padded row of n finite scores to `out`, which is as long, and return the threshold
# relative to `top`, the best score. `indices` is scratch memory for n.
cdef double steep_entmax(
    const Vector* scores, Py_ssize_t n, double top, double order, Vector* out, int* indices
) noexcept nogil
