# The contract of a MAP oracle. Its two methods are enough for exact solutions, losses, gradients and use in graphs.
#
# A *part* is one thing that has a score, such as an arc. A *vertex* is one structure, written as a list of its parts.
# An *extra part*, such as a transition between two tags, has a score too, but its marginal is not penalised.

from sparsemap._ext.base.memory cimport Workspace


# One item's dimensions, padding removed. The caller sets the first three fields, and `Oracle.measure` the next three.
cdef struct Shape:
    int rows
    int cols  # part (row, col) has the index row * cols + col
    const double* settings  # numbers that differ between items, such as a budget
    int width  # places for parts in a vertex
    int extra_width  # places for extra parts, which follow
    size_t scratch  # bytes that `Oracle.best` needs
    Workspace* space  # a long search can `spend` from it, which lets Ctrl-C through


# An oracle is immutable, and its methods run without the GIL.
cdef class Oracle:
    cdef readonly bint valued  # vertices hold any real numbers, not just 0 and 1
    cdef bint serial  # only the caller's thread may use it

    # Set shape.width, and if they are not zero, shape.extra_width and shape.scratch.
    cdef void measure(self, Shape* shape) noexcept nogil

    # Write a structure that maximises <scores, parts> + <extra, extra parts> to `vertex`: `width` distinct
    # indices of parts, then `extra_width` indices of extra parts, which may repeat. Unused places hold -1.
    # Scores are finite or -inf. Returns 0 if every structure scores -inf, and 1 otherwise.
    #
    # A `valued` oracle has widths of zero. It writes one double for each part, and then for each extra part,
    # to the start of `scratch`. A part that is scored -inf must be zero.
    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil
