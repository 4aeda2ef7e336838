# The polytope {u in [0, 1]^n : lower <= sum(u) <= upper}, in linear time. `scratch` holds n doubles.

# The score with `rank` others above it. `scratch` may be `scores`.
cdef double ranked(const double* scores, int n, int rank, double* scratch) noexcept nogil

# A vertex that maximises <scores, u>, as `upper` indices padded with -1. Returns 0 if there is none.
cdef bint choose(const double* scores, int n, int lower, int upper, int* chosen, double* scratch) noexcept nogil

# The point nearest to scores - origin, which is clip(scores - threshold, 0, 1). Returns the threshold; it
# equals `origin` when neither bound binds. At least `lower` scores must be finite. A `guess` of the
# threshold saves steps.
cdef double project_count(
    const double* scores, int n, int lower, int upper, double origin, double guess, double* out, double* scratch
) noexcept nogil
