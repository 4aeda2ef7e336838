# Top-k sparsemax, which has at most k non-zeros (Correia et al. 2020). It is sparsemax of the k best scores.
#
# Plain sparsemax comes first. Its support holds the k best scores, or else is small enough to be the answer.


cdef double project_on_simplex(const double* scores, int n, double* p, double* scratch) noexcept nogil:
    """Sparsemax of doubles, for kernels that have already selected them. Returns the threshold."""
    cdef double threshold = -INFINITY
    project_count(scores, n, 1, 1, 0, &threshold, p, scratch)
    return threshold


cdef inline double below_kth(const Vector* p, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """A number below the k-th best probability, or 0: the least of the maxima of k disjoint sets bounds that."""
    cdef Py_ssize_t first, i, n_sets = (k + width(p) - 1) // width(p), n_vectors = n // width(p)
    cdef Vector best, least = splat_as(p, 1)
    for first in range(min(n_sets, n_vectors + 1)):
        best = splat_as(p, 0)
        i = first
        while i < n_vectors:
            best = larger(best, p[i])
            i += n_sets
        least = smaller(least, best)
    return lane_min(least) * (1 - tolerances.SUPPORT_ULPS * epsilon(p))


cdef vectorised keep_best(
    const Vector* scores, Vector* p, Py_ssize_t n, Py_ssize_t k, const Scratch* scratch
) noexcept nogil:
    """If the support of sparsemax is larger than k, solve again on the k best scores. Ties go to the first."""
    cdef int* indices = scratch.indices
    cdef double* values = scratch.spare
    cdef double top, least = below_kth(p, n, k)
    cdef Py_ssize_t i, kept = 0, ties = k, count = select_above(p, n, least, indices)
    if count <= k and not least > 0:
        return
    for i in range(count):
        values[i] = get(scores, indices[i])
    least = ranked(values, count, k - 1, values + n)
    for i in range(count):
        ties -= values[i] > least
    for i in range(count):  # A branch here would be mispredicted, so each entry is written and then kept or not.
        values[kept], indices[kept] = values[i], indices[i]
        ties -= values[i] == least
        kept += (values[i] > least) | ((values[i] == least) & (ties >= 0))
    top = largest(values, k)
    for i in range(k):
        values[i] -= top
    project_on_simplex(values, k, values + n, values + 2 * n)
    put_all(p, n, 0)
    for i in range(k):
        put(p, indices[i], values[n + i])


cdef class TopKJob(EntmaxJob):
    cdef Py_ssize_t k

    def __init__(self, scores, mask, out, Py_ssize_t k):
        EntmaxJob.__init__(self, scores, mask, out, 2, None)
        self.k = k

    cdef void finish(self, Py_ssize_t row, const void* scores, Output* output, const Scratch* scratch) noexcept nogil:
        if self.single:
            keep_best(<Floats*>scores, <Floats*>output.p, self.n, self.k, scratch)
        else:
            keep_best(<Doubles*>scores, <Doubles*>output.p, self.n, self.k, scratch)
