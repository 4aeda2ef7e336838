# A batch of problems, as Python describes it. An item's scores are one flat vector, and its extra scores another.

from sparsemap._ext.base.arrays cimport View
from sparsemap._ext.base.memory cimport Arena
from sparsemap._ext.model.scope cimport Scope
from sparsemap._ext.model.structure cimport Structure


# `count` factors of one kind and shape. Axes of length 1 broadcast, and a mask may be None.
cdef class Group:
    cdef Structure structure
    cdef int count, rows, cols
    cdef View literals  # int32 (count, rows * cols)
    cdef View row_mask  # bool (batch, count, rows); these rows are removed
    cdef View col_mask  # bool (batch, count, cols)
    cdef View part_mask  # bool (batch, count, rows * cols); these parts keep their places, as PADDING
    cdef View settings  # float64 (batch, count, any)
    cdef int n_extra_arrays
    cdef int* extra_sizes  # each array of extra scores is (count, size), and they lie end to end
    cdef int extra_size  # the sum of those sizes
    cdef int n_parameter_arrays
    cdef int* parameter_sizes  # the same for its parameters, with a size of 0 for an array that gets no derivative
    cdef int parameter_size


cdef struct Member:
    void* group
    int extra_start  # the position of its first extra score
    int first_parameter
    int first_factor
    bint use_oracle


cdef class Problem:
    cdef list groups
    cdef Member* members  # in the order in which they join the program
    cdef int n_members
    cdef int size  # scores in an item
    cdef View mask  # bool (batch, size), or None
    cdef bint alone  # one factor; scores outside it are ignored, where a graph would leave them in [0, 1]
    cdef readonly bint has_oracle  # it is one factor with a MAP oracle, and needs no multipliers
    cdef readonly bint valued  # some factor's vertices hold other numbers than 0 and 1
    cdef readonly bint serial  # some oracle may be used only by the caller's thread
    cdef readonly int n_parameters  # in an item
    cdef public double gold_rounding  # the relative error of gold's numbers
    cdef size_t n_factors, n_parts

    # Which scores are real, by all the masks. Sets NULL if only a factor's own masks matter to it.
    cdef int find_real(self, Py_ssize_t item, Arena* arena, const char** real) except -1 nogil

    # Fill in the factor's shape, literals and extra positions. Returns 0 if it is all padding.
    cdef int open_scope(
        self, Scope* scope, const Member* member, Py_ssize_t item, int index, const char* real, Arena* arena
    ) except -1 nogil

    # A number that grows with the item's length.
    cdef int length_of(self, Py_ssize_t item) noexcept nogil
