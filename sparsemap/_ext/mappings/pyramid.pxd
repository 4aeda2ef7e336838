# The threshold of entmax for one row.
#
# The row is reduced to a pyramid of maxima, each layer an eighth of the one below. The threshold of one layer bounds
# that of the next, so by the time that the search reaches the row itself, few scores are left to look at.

from libc.math cimport INFINITY, NAN, isfinite, isnan

from sparsemap._ext.mappings.packed_rows cimport BLOCK, block_maxima, copy_numbers, gather, holds_nan, list_some, pad, width
from sparsemap._ext.base.vectors cimport Vector, splat_as, larger, lane_max, lane_sum
from sparsemap._ext.mappings.thresholds cimport Curve, climb, curve_of, floor_of, whole_degree

cdef enum:
    SHORT = 32  # vectors; a layer this short ends the pyramid
    MOST_LAYERS = 16


# The memory of a search.
cdef struct Search:
    void* pyramid
    void* listed  # the scores that can still be in the support, padded
    void* probabilities
    int* indices


cdef inline Vector reduce_blocks(const Vector* a, Vector* total) noexcept nogil:
    """The maxima of two blocks. Summing them too is the cheapest way to notice NaN."""
    total[0] += ((a[0] + a[1]) + (a[2] + a[3])) + ((a[4] + a[5]) + (a[6] + a[7]))
    return larger(block_maxima(a), block_maxima(a + BLOCK))


cdef inline Py_ssize_t reduce_layer(const Vector* layer, Py_ssize_t n, Vector* maxima, Vector* total) noexcept nogil:
    """Store the maxima of a layer of n numbers, and count their vectors."""
    cdef Py_ssize_t i, span = 2 * BLOCK * width(layer), whole = n // span
    cdef Vector[2 * BLOCK] rest
    for i in range(whole):
        maxima[i] = reduce_blocks(layer + 2 * BLOCK * i, total)
    if whole * span == n:
        return whole
    for i in range(2 * BLOCK):
        rest[i] = splat_as(layer, -INFINITY)
    copy_numbers(layer + 2 * BLOCK * whole, n - whole * span, rest)
    maxima[whole] = reduce_blocks(rest, total)
    return whole + 1


cdef inline Py_ssize_t search_pyramid(
    const Vector* scores, Py_ssize_t n, double order, const Search* memory, Curve* curve
) noexcept nogil:
    """Find the threshold, unless the top is not finite. Returns how many scores it listed, or -1 if it kept all."""
    cdef const void* layers[MOST_LAYERS]
    cdef Py_ssize_t[MOST_LAYERS] sizes
    cdef Py_ssize_t i, n_vectors, count = -1, depth = 0
    cdef const Vector* layer
    cdef Vector* listed = <Vector*>memory.listed
    cdef Vector* maxima = <Vector*>memory.pyramid
    cdef Vector best = splat_as(scores, -INFINITY), total = splat_as(scores, 0)
    cdef double share
    layers[0], sizes[0] = scores, n
    while True:
        n_vectors = reduce_layer(<const Vector*>layers[depth], sizes[depth], maxima, &total)
        layers[depth + 1], sizes[depth + 1] = maxima, n_vectors * width(scores)
        if sizes[depth] <= SHORT * width(scores) or order == 0:
            break
        maxima += n_vectors
        depth += 1
    for i in range(n_vectors):
        best = larger(best, maxima[i])
    # Beyond alpha 2, sparsemax with a smaller total bounds the support.
    curve[0] = curve_of(min(order, 1.0), max(1 / max(order, 1.0), 1e-30), lane_max(best))
    if isnan(lane_sum(total)) and holds_nan(scores, n):
        curve.top = NAN
    cdef bint cheap = whole_degree(curve.order) > 0  # for each score, so that listing pays only if it drops most
    share = 1 if n < width(scores) else 1 / 16.0 if cheap else 0.6
    while depth >= 0 and isfinite(curve.top):
        layer, n, count = <const Vector*>layers[depth], sizes[depth], -1
        if share == 1 or (order > 0 and (n > SHORT * width(scores) or not cheap)):
            count = list_some(layer, n, <const Vector*>layers[depth + 1], floor_of(scores, curve), share, memory.indices)
        if count >= 0:
            n_vectors = gather(layer, memory.indices, count, -INFINITY, listed)
        else:
            copy_numbers(layer, n, listed)
            n_vectors = pad(listed, n, -INFINITY)
        climb(listed, n_vectors, curve, depth > 0, <Vector*>memory.probabilities)
        depth -= 1
    return count
