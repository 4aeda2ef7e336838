# The linear system (A J A' + damping) y = right over a face's rows, for Newton steps and for backward.

from sparsemap._ext.envelope cimport System
from sparsemap._ext.face cimport Face
from sparsemap._ext.workspace cimport Workspace


# Overwrites `y`, the right side, with the solution. Returns 0 if the accuracy was not reached.
cdef int solve_normal(const System* system, Workspace* space, double* y) except -1 nogil

# x = J A' y, and image = (A J A' + damping) y.
cdef void multiply_normal(
    const System* system, const double* y, double* x, double* scratch, double* image
) noexcept nogil

# x -= J A' (A J A')^+ A x: the nearest point that satisfies the rows. Returns the largest size in
# (A J A')^+ A x, or infinity if the accuracy was not reached.
cdef double enforce_rows(const Face* face, Workspace* space, double* x) except -1 nogil

cdef void fill_with_noise(double* x, int n, unsigned int seed) noexcept nogil

# A random vector along the face, in the temporary arena. `size` gets what enforce_rows returned for it.
cdef double* random_direction(const Face* face, Workspace* space, unsigned int seed, double* size) except NULL nogil
