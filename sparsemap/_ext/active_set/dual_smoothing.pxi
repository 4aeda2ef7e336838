"""Oracle calls at smoothed marginals."""

# Extra scores that are small beside the penalty make the problem nearly a linear program, on which the active set
# swings from side to side. Asking the oracle about a point near the best one so far damps that (Wentges' smoothing).


cdef double SMOOTHING = 0.1  # from the centre towards the marginals


cdef vectorised move_to(ActiveSet* self, const double* marginals) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size_of(self)):
        self.scratch.shifted[i] = self.scores[i] - self.base.weights[i] * marginals[i]


# Leaves a candidate and returns 1, if it improves on the active vertices by more than the tolerance.
cdef int find_steady_candidate(ActiveSet* self) except -1 nogil:
    cdef Py_ssize_t i, size = size_of(self)
    cdef double* marginals = self.scratch.marginals
    cdef double bound
    if self.centre == NULL:
        self.centre, self.trial = doubles(&self.base.space.item, size), doubles(&self.base.space.item, size)
    if self.centre_bound == INFINITY:
        memcpy(self.centre, marginals, size * sizeof(double))
    for i in range(size):
        self.trial[i] = self.centre[i] + SMOOTHING * (marginals[i] - self.centre[i])
    move_to(self, self.trial)
    if not call_oracle(self, 0, False):
        return 0
    self.scratch.marginals = self.trial
    bound = dual_bound(self)
    self.scratch.marginals = marginals
    if bound < self.centre_bound:
        self.centre, self.trial, self.centre_bound = self.trial, self.centre, bound
    if candidate_gain(self) > self.base.tolerance:
        return 1
    move_to(self, marginals)
    return 0
