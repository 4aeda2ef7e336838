# The threshold of entmax for one row, from coarse to fine.
#
# The row is layer 0, and each further layer is the one before it, max-pooled to an eighth of its length. A layer is a
# subset of the next finer one, so its threshold is a lower bound for that one. The search starts at the coarsest layer,
# and drops the scores below its bound as it goes. Few are left by the time that it reaches the row itself.

cdef enum:
    MOST_LAYERS = 16


# The memory for one row.
cdef struct Scratch:
    void* layers  # all but layer 0
    void* selected  # the scores that can still be in the support, padded
    void* probabilities  # of those
    int* indices  # of those
    double* spare  # three padded rows of doubles, which the search itself does not use


cdef inline Vector pool_group(const Vector* a, Vector* total) noexcept nogil:
    """The maxima of a group. Adding it to a total too is the cheapest way to notice NaN."""
    total[0] += ((a[0] + a[1]) + (a[2] + a[3])) + ((a[4] + a[5]) + (a[6] + a[7]))
    return group_maxima(a)


cdef inline Py_ssize_t pool_layer(const Vector* layer, Py_ssize_t n, Vector* maxima, Vector* total) noexcept nogil:
    """Store the maxima of a layer of n numbers, and count their vectors."""
    cdef Py_ssize_t i, span = GROUP * width(layer), whole = n // span
    cdef Vector[GROUP] rest
    for i in range(whole):
        maxima[i] = pool_group(layer + GROUP * i, total)
    if whole * span == n:
        return whole
    for i in range(GROUP):
        rest[i] = splat_as(layer, -INFINITY)
    copy_numbers(layer + GROUP * whole, n - whole * span, rest)
    maxima[whole] = pool_group(rest, total)
    return whole + 1


cdef inline Py_ssize_t select_candidates(
    const Vector* layer, Py_ssize_t n, const Vector* maxima, const Threshold* threshold, int* indices
) noexcept nogil:
    """Select the scores that can be in the support, if that saves time. Returns their count, or WHOLE_ROW."""
    cdef double share
    if n < width(layer):  # The probabilities of a whole row are written a vector at a time.
        share = 1
    elif threshold.order == 0:
        return WHOLE_ROW
    elif not whole_degree(threshold.order):
        share = tuning.ENTMAX_COSTLY_SHARE
    elif n > tuning.COARSEST_LAYER * width(layer):
        share = tuning.ENTMAX_CHEAP_SHARE
    else:
        return WHOLE_ROW
    return select_if_few(layer, n, maxima, support_bound(layer, threshold), share, indices)


cdef inline Py_ssize_t search_layers(
    const Vector* scores, Py_ssize_t n, double order, const Scratch* scratch, Threshold* threshold
) noexcept nogil:
    """Find the threshold, unless the top is not finite. Returns how many scores it selected, or WHOLE_ROW."""
    cdef const void* layers[MOST_LAYERS]
    cdef Py_ssize_t[MOST_LAYERS] sizes
    cdef Py_ssize_t i, n_vectors, count = WHOLE_ROW, depth = 0
    cdef const Vector* layer
    cdef Vector* selected = <Vector*>scratch.selected
    cdef Vector* maxima = <Vector*>scratch.layers
    cdef Vector best = splat_as(scores, -INFINITY), total = splat_as(scores, 0)
    layers[0], sizes[0] = scores, n
    while True:
        n_vectors = pool_layer(<const Vector*>layers[depth], sizes[depth], maxima, &total)
        layers[depth + 1], sizes[depth + 1] = maxima, n_vectors * width(scores)
        if sizes[depth] <= tuning.COARSEST_LAYER * width(scores) or order == 0:
            break
        maxima += n_vectors
        depth += 1
    for i in range(n_vectors):
        best = larger(best, maxima[i])
    if order > 1:  # Beyond alpha 2, sparsemax with a smaller total bounds the support.
        threshold[0] = lowest_threshold(1, max(1 / order, tolerances.SMALLEST_MASS), lane_max(best))
    else:
        threshold[0] = lowest_threshold(order, 1, lane_max(best))
    if isnan(lane_sum(total)) and holds_nan(scores, n):
        threshold.top = NAN
    while depth >= 0 and isfinite(threshold.top):
        layer, n = <const Vector*>layers[depth], sizes[depth]
        count = select_candidates(layer, n, <const Vector*>layers[depth + 1], threshold, scratch.indices)
        if count == WHOLE_ROW:
            copy_numbers(layer, n, selected)
            n_vectors = pad_block(selected, n, -INFINITY)
        else:
            n_vectors = gather(layer, scratch.indices, count, -INFINITY, selected)
        raise_threshold(selected, n_vectors, threshold, depth > 0, <Vector*>scratch.probabilities)
        depth -= 1
    return count
