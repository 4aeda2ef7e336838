# On a large face nearly every candidate stays, and the time goes into reading the factor twice for each. So
# candidates with 0/1 parts are found several at a time, and share those passes.

from sparsemap._ext.vertices cimport ActiveSet


cdef inline bint bursts_pay(const ActiveSet* self) noexcept nogil:
    """Some of their oracle calls go to waste, and wide vertices come from costly ones."""
    return self.hull.length == 0 and self.hull.factor.size >= min(max(2 * self.hull.width, 24), 80)


# Insert up to `count` candidates, which follow the active vertices, at probability zero. Stops at the first that is
# dependent, and returns how many went in.
cdef int insert_several(ActiveSet* self, int count) except -1 nogil

# Go on from the candidate by Frank-Wolfe steps, which need no factor, until there are `count` candidates. Insert
# them as above, with the mixture that the steps led to.
cdef int admit_burst(ActiveSet* self, int count) except -1 nogil
