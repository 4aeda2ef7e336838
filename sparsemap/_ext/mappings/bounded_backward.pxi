# The gradients of constrained softmax (Martins and Kreutzer 2017) and constrained sparsemax (Malaviya et al. 2018).
#
# The incoming gradient loses its weighted mean over the free entries, whose weights are p for softmax and 1 for
# sparsemax. At a free entry the rest goes to the score, times the weight. At any other it goes to the bound that holds.


cdef inline double sum_row(const real* row, Py_ssize_t n) noexcept nogil:
    return sum_numbers(<Floats*>row, n) if real is float else sum_numbers(<Doubles*>row, n)


cdef vectorised bounded_gradients(
    const real* p, const real* grad, const signed char* states, Py_ssize_t n, bint softmax, real* weights,
    real* for_scores, real* for_lower, real* for_upper,
) noexcept nogil:
    """`weights` is scratch memory for a row. The gradients of the bounds may be NULL."""
    cdef real weight, product, mean, zero = 0, one = 1
    cdef Py_ssize_t i
    for i in range(n):
        weight = p[i] if softmax else one
        product = weight * grad[i]
        weights[i], for_scores[i] = weight if states[i] == FREE else zero, product if states[i] == FREE else zero
    cdef double total = sum_row(weights, n)
    mean = NAN if isnan(p[0]) else sum_row(for_scores, n) / total if total > 0 else 0
    for i in range(n):
        for_scores[i] -= weights[i] * mean
    cdef bint defined = softmax or total > 0  # Without a free entry, the derivatives of sparsemax are one-sided.
    if for_lower:
        bound_gradient(grad, states, n, AT_LOWER, defined, mean, for_lower)
    if for_upper:
        bound_gradient(grad, states, n, AT_UPPER, defined, mean, for_upper)


cdef inline void bound_gradient(
    const real* grad, const signed char* states, Py_ssize_t n, signed char state, bint defined, real mean, real* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef real centred, zero = 0
    for i in range(n):
        centred = grad[i] - mean
        out[i] = centred if defined and states[i] == state else zero


cdef class BoundedGradientJob(RowJob):
    cdef Strided grad
    cdef View states, for_lower, for_upper
    cdef bint softmax

    def __init__(self, p, out, grad, states, for_lower, for_upper, bint softmax):
        RowJob.__init__(self, p, None, out, 8)
        self.grad, self.states, self.softmax = strided(grad, self.shape), rows_of(states, self.n_rows), softmax
        self.for_lower, self.for_upper = rows_of(for_lower, self.n_rows), rows_of(for_upper, self.n_rows)

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef void* spare_p = self.new_row(space)
        cdef void* spare_grad = self.new_row(space)
        cdef void* scratch = self.new_row(space)
        cdef const void* p
        cdef const void* grad
        cdef signed char* states
        cdef char* out
        cdef char* lower
        cdef char* upper
        cdef Py_ssize_t row
        for row in range(first, end):
            p, grad = self.source.contiguous(row, spare_p), self.grad.contiguous(row, spare_grad)
            states, out = <signed char*>self.states.at(row, 0), self.out.at(row, 0)
            lower, upper = self.for_lower.at(row, 0), self.for_upper.at(row, 0)
            if self.single:
                bounded_gradients(
                    <float*>p, <float*>grad, states, self.n, self.softmax, <float*>scratch,
                    <float*>out, <float*>lower, <float*>upper,
                )
            else:
                bounded_gradients(
                    <double*>p, <double*>grad, states, self.n, self.softmax, <double*>scratch,
                    <double*>out, <double*>lower, <double*>upper,
                )
        return 0
