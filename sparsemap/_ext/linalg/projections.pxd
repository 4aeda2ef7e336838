from sparsemap._ext.base.memory cimport Arena


# The score with `rank` others above it. `scratch` may be `scores`.
cdef double ranked(const double* scores, int n, int rank, double* scratch) noexcept nogil

# A vertex that maximises <scores, u>, as `upper` indices padded with -1. Returns 0 if there is none.
cdef bint choose(const double* scores, int n, int lower, int upper, int* chosen, double* scratch) noexcept nogil

# The point nearest to scores - origin, which is clip(scores - threshold, 0, 1). The threshold comes in as a guess,
# and ends equal to `origin` when neither bound binds. At least `lower` scores must be finite.
# Returns True if it found a single score to stand out, so that the point is one-hot.
cdef bint project_count(
    const double* scores, int n, int lower, int upper, double origin, double* threshold, double* out, double* scratch
) noexcept nogil

# Isotonic regression: replace n > 0 finite scores by the values of their pools, and number those from 0 in `groups`.
# The penalty is positive. Scratch memory comes from the arena and is not given back.
cdef int pool_ranks(double* scores, int n, double penalty, int* groups, Arena* arena) except -1 nogil
