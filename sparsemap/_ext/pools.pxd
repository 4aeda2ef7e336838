# The proximal steps of fusedmax and oscarmax, which pool scores into groups that share a value.
#
# Both take n > 0 finite scores and a positive penalty. They replace each score by its group's value, up to a
# constant, and number the groups from 0 in `groups`. Scratch memory comes from the arena and is not given back.

from sparsemap._ext.workspace cimport Arena


cdef int pool_neighbours(double* scores, int n, double penalty, int* groups, Arena* arena) except -1 nogil
cdef int pool_ranks(double* scores, int n, double penalty, int* groups, Arena* arena) except -1 nogil
