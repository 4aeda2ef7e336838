# A lower Cholesky factor that can lose a row. Columns are contiguous, so every update is a vector loop.

cdef enum:
    SEVERAL = 8


cdef struct Triangle:
    double* data  # the diagonal holds reciprocals
    int size
    int stride  # between columns
    bint packed  # no room above the diagonal; stride == size


cdef inline double* column(const Triangle* factor, Py_ssize_t j) noexcept nogil:
    """Entry (i, j), for i >= j, is column(j)[i]."""
    return factor.data + j * factor.stride - (j * (j + 1) // 2 if factor.packed else 0)


cdef void solve_lower(const Triangle* factor, double* x) noexcept nogil
cdef void solve_upper(const Triangle* factor, double* x) noexcept nogil

# For that many right sides at once, as x[row, side].
cdef void solve_lower_several(const Triangle* factor, double* x) noexcept nogil

# Drop row and column j of the factored matrix. `first` and `second` are results of solve_lower, and stay so.
cdef void remove_row(Triangle* factor, int j, double* first, double* second) noexcept nogil
