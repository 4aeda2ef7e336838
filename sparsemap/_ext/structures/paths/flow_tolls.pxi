"""A continuation that lets detours in a few at a time, the strongest first.

Pricing charges a *toll* for each penalised arc, as if the arc already carried that much flow. Without it the longest
detours would gain most, since they avoid most of the penalty. Those take little flow, and a step on them is a poor
guide. The toll falls while steps keep their promise, and only a round without it can prove the optimum.
"""


cdef struct Toll:
    double level
    double ratio  # of the next level to this one
    double passed  # the last level at which a step went well
    double ceiling  # it falls in every round, so that the toll cannot stay for ever


cdef void open_toll(Toll* toll, double lead, int length) noexcept nogil:
    """Short paths and flat scores need little toll."""
    toll.level = min(tuning.FIRST_TOLL, tuning.TOLL_PER_LEAD * lead) * length / (length + tuning.TOLLED_LENGTH)
    toll.ratio, toll.passed, toll.ceiling = tuning.TOLL_RATIO, 1, 1
    if toll.level < tuning.LEAST_TOLL:
        toll.level = 0


cdef void adapt_toll(Toll* toll, double quality, double gain, double mean_flow) noexcept nogil:
    if quality >= tuning.POOR_STEP:
        if toll.level:
            toll.ratio = toll.ratio * toll.ratio if quality > tuning.GOOD_STEP else max(toll.ratio, tuning.TOLL_RATIO)
            toll.passed, toll.level = toll.level, toll.level * toll.ratio
    elif gain > tuning.LONG_DETOUR * mean_flow:
        toll.level = max(1.1 * toll.level, sqrt(toll.level * toll.passed), 0.3 * toll.passed)
        toll.ratio = max(sqrt(toll.ratio), tuning.TOLL_RATIO)
    toll.ceiling *= tuning.TOLL_CEILING_RATIO
    toll.level = min(toll.level, toll.ceiling)
    if toll.level < tuning.LEAST_TOLL * mean_flow:
        toll.level = 0
