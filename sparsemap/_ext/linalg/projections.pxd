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

# Sort the indices by their finite scores, lowest first, with ties in their old order. `best_first` reverses the result.
# `scratch` holds 3 n doubles.
cdef void sort_by_score(const double* scores, int* indices, int n, bint best_first, double* scratch) noexcept nogil


# Neighbours in rank that an isotonic regression has joined. A list of members holds those of each pool in turn.
cdef struct Pool:
    double origin  # the score of one member
    double excess  # the sum of the members' scores, each less the origin
    double ranks  # the sum of their ranks
    int size


# Pool the members in their given order, so that the means of score - weight * rank fall. Returns the number of pools,
# for which there must be room for n. The ranks fall too, and NULL stands for n down to 1.
cdef int pool_in_order(
    const double* scores, const int* members, const double* ranks, int n, double weight, Pool* pools
) noexcept nogil

# The same for the ranks n down to 1 and a weight of at least 0, after putting the best scores first. The members of one
# pool may stay in any order. `scratch` holds 3 n doubles.
cdef int pool_ranks(
    const double* scores, int* members, int n, double weight, Pool* pools, double* scratch
) noexcept nogil

# For each member, its entry in the projection of scores / weight on the hull of all permutations of the ranks.
cdef void write_soft_ranks(
    const double* scores, const int* members, const Pool* pools, int count, double weight, double* out
) noexcept nogil
