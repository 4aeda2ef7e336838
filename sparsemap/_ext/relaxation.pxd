from sparsemap._ext.face cimport Face
from sparsemap._ext.newton cimport Limits, Outcome
from sparsemap._ext.program cimport Program


# Divide the scores by their typical size, and return that.
cdef double normalise(Program* program) except -1 nogil

# As `optimise`, but without the penalty: solves the normalised linear program. `start` is NULL, or a vertex that
# another solver found, which is then only confirmed and made precise.
cdef int optimise_linear(
    Program* program, Face* face, Limits limits, double unit, const double* start, Outcome* outcome
) except -1 nogil
