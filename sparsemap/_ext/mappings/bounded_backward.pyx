"""The gradients of the bounded mappings."""

from libc.math cimport NAN, isnan

from sparsemap._ext.base.arrays cimport View, rows_of
from sparsemap._ext.mappings.bounded cimport AT_LOWER, AT_UPPER, FREE
from sparsemap._ext.mappings.packed_rows cimport RUN, get, n_runs, real, run_end, width
from sparsemap._ext.base.vectors cimport Doubles, Floats, Vector, splat_as, lane_sum
from sparsemap._ext.mappings.rowwise cimport RowJob, Strided, strided
from sparsemap._ext.base.vectors cimport vectorised
from sparsemap._ext.base.memory cimport Workspace


cdef inline double sum_packs(const Vector* row, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t run, i, size = n // width(row)
    cdef Vector partial
    cdef double total = 0
    for run in range(n_runs(size)):
        partial = splat_as(row, 0)
        for i in range(run * RUN, run_end(run, size)):
            partial += row[i]
        total += lane_sum(partial)
    for i in range(size * width(row), n):
        total += get(row, i)
    return total


cdef inline double sum_row(const real* row, Py_ssize_t n) noexcept nogil:
    return sum_packs(<Floats*>row, n) if real is float else sum_packs(<Doubles*>row, n)


cdef vectorised bounded_gradients(
    const real* p, const real* vector, const signed char* states, Py_ssize_t n, bint softmax, real* weights,
    real* for_scores, real* for_lower, real* for_upper,
) noexcept nogil:
    """`weights` is scratch memory for a row. The gradients of the bounds may be NULL."""
    cdef real weight, product, mean, zero = 0, one = 1
    cdef Py_ssize_t i
    for i in range(n):
        weight = p[i] if softmax else one
        product = weight * vector[i]
        weights[i], for_scores[i] = weight if states[i] == FREE else zero, product if states[i] == FREE else zero
    cdef double total = sum_row(weights, n)
    mean = NAN if isnan(p[0]) else sum_row(for_scores, n) / total if total > 0 else 0
    for i in range(n):
        for_scores[i] -= weights[i] * mean
    if for_lower:
        bound_gradient(vector, states, n, AT_LOWER if softmax or total > 0 else -1, mean, for_lower)
    if for_upper:
        bound_gradient(vector, states, n, AT_UPPER if softmax or total > 0 else -1, mean, for_upper)


cdef inline void bound_gradient(
    const real* vector, const signed char* states, Py_ssize_t n, signed char state, real mean, real* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef real centred, zero = 0
    for i in range(n):
        centred = vector[i] - mean
        out[i] = centred if states[i] == state else zero


cdef class BoundedGradientJob(RowJob):
    cdef Strided vector
    cdef View states, for_lower, for_upper
    cdef bint softmax

    def __init__(self, p, out, vector, states, for_lower, for_upper, bint softmax):
        RowJob.__init__(self, p, None, out, 8)
        self.vector, self.states, self.softmax = strided(vector, self.shape), rows_of(states, self.n_rows), softmax
        self.for_lower, self.for_upper = rows_of(for_lower, self.n_rows), rows_of(for_upper, self.n_rows)

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef void* spare_p = self.new_row(space)
        cdef void* spare_vector = self.new_row(space)
        cdef void* scratch = self.new_row(space)
        cdef const void* p
        cdef const void* vector
        cdef signed char* states
        cdef char* out
        cdef char* lower
        cdef char* upper
        cdef Py_ssize_t row
        for row in range(first, end):
            p, vector = self.source.contiguous(row, spare_p), self.vector.contiguous(row, spare_vector)
            states, out = <signed char*>self.states.at(row, 0), self.out.at(row, 0)
            lower, upper = self.for_lower.at(row, 0), self.for_upper.at(row, 0)
            if self.single:
                bounded_gradients(
                    <float*>p, <float*>vector, states, self.n, self.softmax, <float*>scratch,
                    <float*>out, <float*>lower, <float*>upper,
                )
            else:
                bounded_gradients(
                    <double*>p, <double*>vector, states, self.n, self.softmax, <double*>scratch,
                    <double*>out, <double*>lower, <double*>upper,
                )
        return 0
