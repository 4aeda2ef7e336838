# The threshold of entmax for one row.
#
# The row is reduced to a pyramid of maxima, each layer an eighth of the one below. The threshold of one layer bounds
# that of the next, so by the time that the search reaches the row itself, few scores are left to look at.

from libc.math cimport INFINITY, NAN, isfinite, isnan

from sparsemap._ext.packed_rows cimport BLOCK, block_maxima, gather, holds_nan, list_over, pad, width
from sparsemap._ext.packs cimport Pack, all_of, larger, max_of, sum_of
from sparsemap._ext.thresholds cimport Curve, climb, curve_of, floor_of, has_closed_form

cdef enum:
    SHORT = 32  # packs; a layer this short ends the pyramid
    MOST_LAYERS = 16


cdef struct Search:
    void* pyramid
    void* listed  # the scores that can still be in the support
    void* probabilities
    int* indices


cdef inline double reduce_layer(const Pack* layer, Py_ssize_t n, Pack* maxima) noexcept nogil:
    """Store the maxima of each two blocks. Returns the layer's sum, which is the cheapest way to notice NaN."""
    cdef Pack total = all_of(layer, 0)
    cdef const Pack* a
    cdef const Pack* b
    cdef Py_ssize_t i
    for i in range((n + BLOCK) // (2 * BLOCK)):
        a, b = layer + 2 * BLOCK * i, layer + min(2 * BLOCK * i + BLOCK, n - BLOCK)
        total += ((a[0] + a[1]) + (a[2] + a[3])) + ((b[0] + b[1]) + (b[2] + b[3]))
        maxima[i] = larger(block_maxima(a), block_maxima(b))
    return sum_of(total)


cdef inline Py_ssize_t search_pyramid(
    Pack* scores, Py_ssize_t n, double order, const Search* memory, Curve* curve
) noexcept nogil:
    """Find the threshold, unless the top is not finite. Returns how many scores it listed, or -1 if it kept all."""
    cdef void* layers[MOST_LAYERS]
    cdef Py_ssize_t[MOST_LAYERS] sizes
    cdef Py_ssize_t i, size, count = -1, depth = 0
    cdef Pack* layer = scores
    cdef Pack* maxima = <Pack*>memory.pyramid
    cdef Pack best = all_of(scores, -INFINITY)
    cdef bint suspect = False
    cdef double share
    size = pad(scores, n, -INFINITY)
    while True:
        layers[depth], sizes[depth] = layer, size
        suspect |= isnan(reduce_layer(layer, size, maxima))
        if size <= SHORT or order == 0:
            break
        layer, size = maxima, pad(maxima, (size + BLOCK) // (2 * BLOCK) * width(scores), -INFINITY)
        maxima += size
        depth += 1
    for i in range((size + BLOCK) // (2 * BLOCK)):
        best = larger(best, maxima[i])
    # Beyond alpha 2, sparsemax with a smaller total bounds the support.
    curve[0] = curve_of(min(order, 1.0), max(1 / max(order, 1.0), 1e-30), max_of(best))
    if suspect and holds_nan(scores, n):
        curve.top = NAN
    share = 1 if n < width(scores) else 1 / 16.0 if has_closed_form(curve.order) else 0.6
    while depth >= 0 and isfinite(curve.top):
        layer, size, count = <Pack*>layers[depth], sizes[depth], -1
        if share == 1 or (order > 0 and (size > SHORT or not has_closed_form(curve.order))):
            count = list_over(layer, size * width(scores), floor_of(scores, curve), share, memory.indices)
        if count >= 0:
            size = gather(layer, memory.indices, count, -INFINITY, <Pack*>memory.listed)
            layer = <Pack*>memory.listed
        climb(layer, size, curve, depth > 0, <Pack*>memory.probabilities)
        depth -= 1
    return count
