# A mixture for a lone factor that rows describe, at one oracle call for each structure and with no linear algebra.
#
# Each structure takes as much probability as leaves the rest of the marginals feasible. That makes one more
# constraint tight, which all later structures obey. In the face that results, structure j has the probability
# ones[j] * (the mass that is left) + <row j, the marginals that are left>.

from sparsemap._ext.face cimport Face
from sparsemap._ext.program cimport Program


# `face` comes in as the solution's. Returns 0 if the mixture would not span it, or its derivative would be steep.
cdef int peel(Program* program, Face* face, double tie, unsigned int seed) except -1 nogil

# The change in the probabilities for the change x in the marginals, which ends as what they do not explain.
cdef void weigh_peeled(const Face* face, double* x, double* changes) noexcept nogil

# The transpose, added to x.
cdef void pull_back_peeled(const Face* face, const double* grads, double* x) noexcept nogil
