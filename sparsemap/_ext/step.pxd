# The Newton step of the multipliers, kept within their bounds.

from sparsemap._ext.face cimport Face
from sparsemap._ext.program cimport Program


# Maximise the dual's quadratic model over the face's rows. A row tagged -1 belongs to a block: it has no
# gradient, bounds or damping. `step` is indexed by the face's rows, and `gradient` by the program's.
cdef int newton_step(
    Program* program, const Face* face, const double* gradient, double damping, double singular_damping,
    double accuracy, double* step,
) except -1 nogil
