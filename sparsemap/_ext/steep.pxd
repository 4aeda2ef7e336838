# Entmax for alpha > 2, where order = alpha - 1 exceeds 1.

# Write the probabilities of n finite scores to `out`, and return the threshold relative to `top`, the best score.
cdef double steep_entmax(const double* scores, Py_ssize_t n, double top, double order, double* out) noexcept nogil

# Multiply `vector` by the Jacobian at n positive probabilities, in place. `scratch` holds n doubles.
cdef void steep_product(const double* p, Py_ssize_t n, double order, double* vector, double* scratch) noexcept nogil
