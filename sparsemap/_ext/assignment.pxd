# The best bipartite matching, by shortest augmenting paths.

from sparsemap._ext.workspace cimport Workspace


# Rows are the shorter side. Each matched row is at a column that maximises score - price.
cdef struct Assignment:
    Py_ssize_t n_rows
    Py_ssize_t n_cols
    const double* scores
    bint partial
    double* prices
    double* open_prices  # the same, but +inf for columns that this search has settled
    double* reach  # the best gain of a path to each unsettled column
    double* settled_gain
    long long* via  # the row before each column on that path
    int* settled
    int* row_of
    int* column_of
    int* waiting


# Lays the state out in `scratch`, which holds 7 * cols doubles.
cdef Assignment open_assignment(const double* scores, int rows, int cols, bint partial, void* scratch) noexcept nogil

# Each of these fills column_of and row_of, with -1 for no partner, or returns 0.
cdef int match_rows(Assignment* state, Workspace* space) except -1 nogil

# That many pairs, or if the matching is partial, at most that many.
cdef int match_count(Assignment* state, int count, Workspace* space) except -1 nogil
