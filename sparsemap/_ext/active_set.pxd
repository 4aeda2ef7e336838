# Wolfe's method: the projection onto any polytope that has a MAP oracle.

from sparsemap._ext.face cimport Hull
from sparsemap._ext.projector cimport Projector, Scope
from sparsemap._ext.workspace cimport Workspace


# Vectors over the parts, which solvers of one shape may share if they are never `finish`ed.
cdef struct Scratch:
    double* marginals  # starts at index -1
    double* marks  # all zero between uses; starts at index -1
    double* shifted
    void* oracle


cdef struct ActiveSet:
    Projector base
    Scratch scratch
    const double* scores
    int capacity  # of the arrays below; the place after the last vertex holds the candidate
    Hull hull  # the active vertices, which are affinely independent; width counts the penalised parts only
    int* extras  # their extra parts
    double* mixture  # their probabilities
    double* high  # their scores, each the sum high + low, so that huge terms cancel exactly
    double* low
    double reference  # subtracted from every score
    double* solved  # factor^-1 (scores - reference)
    double* target  # spare


cdef ActiveSet* new_active_set(
    Scope* scope, Workspace* space, const double* weights, const Scratch* shared
) except NULL nogil
