# A batch of problems, as Python describes it. An item's scores are one flat vector, and its extra scores another.

from sparsemap._ext.arrays cimport View
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.projector cimport Scope
from sparsemap._ext.workspace cimport Arena


# How a factor sheds padding. What it keeps becomes PADDING, and its own masks always apply.
cpdef enum Trim:
    NOTHING  # not even masked columns; the column mask has an entry for each part
    MASKED  # nothing more
    EMPTY_ROWS
    PARTIAL_ROWS  # rows with any padding
    EMPTY_LINES  # rows and columns
    EMPTY_WORDS  # rows, and the columns (or equal runs of columns) with the same numbers
    EMPTY_SPANS  # of one row that lists spans by their last word and then their first: those that end on padding


# Factors of one kind and shape.
cdef class Group:
    cdef Oracle oracle
    cdef int count
    cdef int rows, cols
    cdef View literals  # int32 (count, rows * cols)
    cdef View row_mask  # bool (batch, count, rows), or None
    cdef View col_mask
    cdef View settings  # float64 (batch, count, any)
    cdef Trim trim
    # Extra scores: up to three arrays (count, extra_sizes[i]), then one of (count, rows - first_row, per_row).
    cdef int[3] extra_sizes
    cdef int extra_per_row, extra_first_row
    cdef int extra_fixed  # the sum of extra_sizes


cdef struct Member:
    void* group
    int extra_start
    int first_factor
    bint use_oracle


cdef class Problem:
    cdef list groups
    cdef Member* members  # in the order in which they join the program
    cdef int n_members
    cdef int size  # scores in an item
    cdef View mask  # bool (batch, size), or None
    cdef bint alone  # one factor; scores outside it are ignored, where a graph would leave them in [0, 1]
    cdef readonly bint serial  # some oracle is
    cdef size_t n_factors, n_parts

    # Which scores are real, by all the masks. Sets NULL if only a factor's own masks matter to it.
    cdef int find_real(self, Py_ssize_t item, Arena* arena, const char** real) except -1 nogil

    # Fill in the factor's shape, literals and extra positions. Returns 0 if it is all padding.
    cdef int open_scope(
        self, Scope* scope, const Member* member, Py_ssize_t item, int index, const char* real, Arena* arena
    ) except -1 nogil

    # How many parts of the scope's rows are CHOSEN in `gold`, those in dropped columns included.
    cdef int count_chosen(self, const Scope* scope, const Member* member, const char* gold) noexcept nogil

    # A number that grows with the item's length.
    cdef int length_of(self, Py_ssize_t item) noexcept nogil
