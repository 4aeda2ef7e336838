# A sparse factorisation L D L' of A S A' + damping, for a sparse matrix A and diagonal S.
#
# The rows of A are eliminated in a given order, and a row's *rank* is its place in that order.

from libc.math cimport INFINITY

from sparsemap._ext.base cimport tolerances
from sparsemap._ext.base.memory cimport Arena, Workspace
from sparsemap._ext.linalg.sparse cimport Entry, SparseMatrix


# The rows that take part, by columns. An entry's index is its row's rank, and those rise within a column.
cdef struct Columns:
    int count
    int* starts
    Entry* entries
    double** dense  # NULL, or for each column, NULL or all of its numbers by rank


# The columns of L from `first` to `last` end in the same `count` rows, of which the first is the column to update.
cdef struct Update:
    int first, last, count


# Where L has entries. It depends only on where A has them.
cdef struct Pattern:
    int count
    int* order  # the row of each rank
    int* starts  # of each column of L, whose first entry is the diagonal's
    int* ranks  # of the entries
    int* update_starts  # this and the next serve only to factorise
    Update* updates
    double cost  # of that, in operations


cdef struct Factorisation:
    Pattern pattern
    double* values  # NULL if there is none; the diagonal holds 1 / D, which is 0 for a row that was dropped


# An order of all the rows that leaves L sparse. Returns 0 if finding it would take more operations than `limit`.
cdef int find_order(
    const SparseMatrix* matrix, int n_columns, int* order, double limit, Workspace* space
) except -1 nogil

# For the `count` rows of that order.
cdef int list_columns(
    Columns* columns, const SparseMatrix* matrix, int n_columns, const int* order, int count, Arena* arena
) except -1 nogil

# The pattern has its count and order. Returns 0, and takes no memory from `arena`, if its cost would pass `limit`.
cdef int analyse(
    Pattern* pattern, const SparseMatrix* matrix, const Columns* columns, double limit, Arena* arena, Workspace* space
) except -1 nogil

# Make room for the values.
cdef int open_factorisation(Factorisation* factor, Arena* arena) except -1 nogil

# The arguments are those of `safe_pivot`, with one damping for each row of the matrix.
cdef int factorise(
    Factorisation* factor, const SparseMatrix* matrix, const Columns* columns, const double* softness, double* damping,
    double singular_damping, Workspace* space,
) except -1 nogil

# Overwrites the right side, which is indexed by rank, with the solution.
cdef void substitute(const Factorisation* factor, double* x) noexcept nogil


cdef inline double safe_pivot(
    double pivot, double norm, double singular_damping, double* damping, double* error
) noexcept nogil:
    """For a row of that squared norm. A dependent one gets `singular_damping`, or if that is infinite, is dropped.

    `error` starts at zero, and keeps the largest relative rounding error that a negative pivot has shown.
    """
    cdef double least, dependent = tolerances.DEPENDENT_ROW * norm
    if singular_damping == INFINITY:
        return INFINITY if pivot <= dependent else pivot
    # A nearly dependent row is damped too, or one step could throw its multiplier out of all proportion.
    least = max(singular_damping * (1 if pivot <= 0.01 * dependent else 0.01), 0.001 * dependent)
    # Dividing by a pivot as small as those errors would multiply them, row after row.
    if pivot < -error[0] * norm:
        error[0] = -pivot / norm
    least = max(least, tolerances.PIVOT_OVER_ERROR * error[0] * norm)
    damping[0] += max(least - pivot, 0.0)
    return max(pivot, least)
