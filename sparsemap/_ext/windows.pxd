# A tag sequence cut into windows, each with its own active set. chain.pyx says how they come to agree.

from libc.math cimport INFINITY

from sparsemap._ext.chain_face cimport Lattice
from sparsemap._ext.projector cimport Projector, Scope
from sparsemap._ext.vertices cimport ActiveSet


# Positions first..last. Neighbouring windows share one.
cdef struct Window:
    Scope scope
    ActiveSet* solver
    Py_ssize_t first, last
    double* messages  # from the left and from the right, as it was last solved for
    double* ending  # its marginals at the last position and at the first, which neighbours overwrite


cdef struct Chain:
    Projector base
    Projector* whole  # the one active set; NULL once windows have taken over
    Lattice lattice  # from the last sweep
    double step
    Window* windows
    int n_windows
    int width  # of a window, in steps
    double* unary  # with the start and end scores
    double* transposed  # transitions [next, previous]
    double* guess
    double* weighted  # spare
    double* accepted  # the marginals of the sweep with the lowest bound
    double* scores  # of one window or position
    double* marginals  # of one window
    double slack  # how far from the best a path that the last sweep uses may be
    double magnitude  # of the terms in the last bound, for its rounding error


cdef int cut_into_windows(Chain* self, Py_ssize_t length) except -1 nogil

# Messages from the right, under the guess.
cdef void pass_backward(Chain* self) noexcept nogil

# Solve each window from left to right. Sets the bound on the optimum, and returns how far neighbours disagree.
cdef double sweep(Chain* self, double* bound) except -1 nogil


cdef inline void forget_messages(Window* window) noexcept nogil:
    """The next sweep then solves it."""
    window.messages[0] = INFINITY
