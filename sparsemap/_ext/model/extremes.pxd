# Everything that the core does about scores that are bad, or *extreme*: beyond tolerances.MODERATE times the
# temperature in size. In a sum, such a score would drown the others in rounding error.
#
# The common kind is a *fill*, such as -1e15, which stands for a mask. The engines get a moderate *stand-in* instead.
# That changes no answer where the solution uses no fill, or where all fills are equal and the stand-in outweighs the
# other scores. Any other item with extreme scores is OUT_OF_RANGE, and comes back once Python has reduced them.
#
# A caller goes through three steps: it screens all scores, softens the fills, and checks the solution.

from libc.math cimport INFINITY

from sparsemap._ext.base cimport tolerances
from sparsemap._ext.base.memory cimport Arena
from sparsemap._ext.model.program cimport Input, Program
from sparsemap._ext.model.scope cimport Scope


# It starts as zeros.
cdef struct Extremes:
    bint low, high  # some score is extreme on that side, -inf aside
    char* fills  # for each score, whether it is a fill; NULL if there are none, extra scores included
    double stand_in
    bint outweighs  # a structure with fewer stand-ins is better, whatever its other scores
    bint in_use  # the solution or the gold structure has a fill


# Returns the index of a NaN, +inf or score too large to add up, or else -1.
cdef int screen(Extremes* self, const double* scores, Py_ssize_t n) noexcept nogil

# Read and screen the scope's extra scores, and return the position of a bad one, or -1.
cdef int load_extra(Extremes* self, Scope* scope, const Input* source, Arena* arena) except -2 nogil

# Put in the stand-ins, for the oracle of a lone factor or for a whole program. Returns SOLVED or OUT_OF_RANGE.
cdef int soften_for_oracle(Extremes* self, double* scores, Scope* scope, Arena* arena) except -1 nogil
cdef int soften_program(Extremes* self, Program* program, bint alone) except -1 nogil

# Note whether this part of the answer uses a fill.
cdef void note_vertex(Extremes* self, const Scope* scope, const int* vertex) noexcept nogil
cdef void note_marginals(Extremes* self, const Program* program) noexcept nogil

# If a fill is in use: the value that the caller gave all fills, or NaN if the stand-in may have changed the answer.
# `positions` are those of the n scores that were softened.
cdef double common_fill(
    const Extremes* self, const Input* source, const int* positions, Py_ssize_t n, const Scope* scope
) noexcept nogil


cdef inline bint is_fill(double score) noexcept nogil:
    """For a score over the temperature."""
    return (score < -tolerances.MODERATE) & (score > -INFINITY)
