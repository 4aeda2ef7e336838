# The direct route of normal.pxd: a Cholesky factorisation that stores only the envelope of the matrix.

from sparsemap._ext.face cimport Face
from sparsemap._ext.workspace cimport Arena, Workspace


cdef struct System:
    const Face* face
    const char* frozen  # rows left out, whose y is zero; may be NULL
    double* damping  # one for each row; the solver raises it where the matrix is singular
    double singular_damping  # what a dependent row gets; INFINITY drops the row
    double accuracy  # of the residual, where the solver is iterative


# Row i of the lower triangle is stored from column first[i] on, so banded and arrow shapes stay linear.
cdef struct Envelope:
    int count
    int* rows  # the face's rows that take part
    int* first
    double* norms
    int* cell_of  # for each variable
    int* uses  # entries in each group, under its first variable; NULL if the rows are few
    double** lines  # entry (i, j) is lines[i][j]
    double size
    double cost


# Find the envelope, with its size and what factoring it would cost.
cdef int measure(const System* system, Arena* arena, Envelope* envelope) except -1 nogil

cdef int solve_directly(const System* system, Workspace* space, Envelope* envelope, double* y) except -1 nogil
