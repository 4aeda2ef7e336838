"""Oracle calls at smoothed marginals (Wentges, 1997).

Extra scores that are small beside the penalty make the problem nearly a linear program, on which the marginals swing
from side to side. Asking the oracle about a point near the best one so far, the centre, damps that.
"""


cdef double dual_bound(ActiveSet* self, double* point) noexcept nogil:
    """An upper bound on the optimum, up to a constant, if the candidate is the best vertex at this point."""
    cdef double* marginals = self.marginals
    self.marginals = point
    cdef double score = reduced_score(self, self.hull.factor.size)
    self.marginals = marginals
    return self.reference + (score + self.form.squared_norm(self, point) / 2)


cdef int find_smoothed_candidate(ActiveSet* self) except -1 nogil:
    """Leaves a candidate and returns 1, if it improves on the active vertices by more than the tolerance."""
    cdef Py_ssize_t i, size = size_of(self)
    cdef double bound
    if self.centre == NULL:
        self.centre, self.trial = doubles(&self.base.space.item, size), doubles(&self.base.space.item, size)
    if self.centre_bound == INFINITY:
        memcpy(self.centre, self.marginals, size * sizeof(double))
    for i in range(size):
        self.trial[i] = self.centre[i] + tuning.SMOOTHING_STEP * (self.marginals[i] - self.centre[i])
    set_gradient(self, self.trial)
    if not call_oracle(self, 0, False):
        return 0
    bound = dual_bound(self, self.trial)
    if bound < self.centre_bound:
        self.centre, self.trial, self.centre_bound = self.trial, self.centre, bound
    self.gain = candidate_gain(self, 0)
    if self.gain > self.base.tolerance:
        return 1
    set_gradient(self, self.marginals)
    return 0
