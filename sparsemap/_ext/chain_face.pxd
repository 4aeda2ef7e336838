# The face of a tag sequence's solution, in a form whose size is linear in the length.

from sparsemap._ext.face cimport Face
from sparsemap._ext.projector cimport Scope
from sparsemap._ext.vectors cimport Bits


# Marginals with Viterbi messages under scores - weights * marginals. All vectors are [position, tag].
cdef struct Lattice:
    const Scope* scope
    Py_ssize_t n, k
    Py_ssize_t step  # between transition matrices
    const double* weights
    double* marginals
    double* arriving  # the message from the left
    double* forward  # that plus the score, less a constant for each position
    double* backward  # the same from the right
    # NULL, or for each tag the set of previous tags that send it mass. Only the smallest face is then described.
    Bits* flows


cdef inline const double* transitions(const Lattice* lattice, Py_ssize_t t) noexcept nogil:
    return lattice.scope.extra + 2 * lattice.k + t * lattice.step


# A group for each position, and a row for each set of tags that exchanges mass only within itself.
# Without `positions`, variables are tagged with their index in the lattice.
cdef int describe_chain(
    const Lattice* lattice, Face* face, const int* positions, int* slots, double tie, bint with_lifts
) except -1 nogil
