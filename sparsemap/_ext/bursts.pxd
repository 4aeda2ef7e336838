# On a large face nearly every candidate stays, and the time goes into reading the factor twice for each. So
# candidates with 0/1 parts are found several at a time, and share those passes.

from sparsemap._ext.vertices cimport ActiveSet


cdef enum:
    LONG_RUN = 24  # vertices from which that pays


# Insert up to `count` candidates, which follow the active vertices, at probability zero. Stops at the first that is
# dependent, and returns how many went in.
cdef int insert_several(ActiveSet* self, int count) except -1 nogil

# Go on from the candidate by Frank-Wolfe steps, which need no factor, until there are `count` candidates. Insert
# them as above, with the mixture that the steps led to.
cdef int admit_burst(ActiveSet* self, int count) except -1 nogil
