# From the threshold of entmax to a row of probabilities.

from libc.math cimport INFINITY, NAN, isfinite

from sparsemap._ext.mappings.packed_rows cimport expected_gap, gather, list_all, put_all, scatter, starting_at, width
from sparsemap._ext.base.vectors cimport Vector, splat_as, larger
from sparsemap._ext.mappings.pyramid cimport Search
from sparsemap._ext.mappings.steep cimport steep_entmax
from sparsemap._ext.mappings.thresholds cimport Curve, floor_of, has_closed_form, near_softmax, over_level


cdef struct Scratch:
    Search search
    double* wide  # three padded rows of doubles, for alpha > 2 and for jobs that build on the result


# What is asked of one row, and the last two fields of the answer.
cdef struct Output:
    void* p
    double order  # alpha - 1
    bint wants_conjugate
    double top  # the best score, or NaN
    double conjugate  # the objective's maximum, for the scores less the top


cdef inline Vector probability(const Vector* scores, const Vector* stored, double order, const Curve* curve) noexcept nogil:
    cdef Vector over
    if not has_closed_form(order):
        return stored[0] * splat_as(scores, curve.scale)
    over = larger(over_level(scores[0], curve), splat_as(scores, 0))
    return over if order == 1 else over * over * splat_as(scores, 0.25)


cdef inline void emit(
    const Vector* scores, const Vector* stored, Py_ssize_t n, double order, Curve curve, Vector* out
) noexcept nogil:
    """Write n probabilities, at least a vector of them."""
    cdef Py_ssize_t i, tail = n - width(scores)
    cdef Vector last = probability(starting_at(scores, tail), starting_at(stored, tail), order, &curve)
    for i in range(n // width(scores)):
        out[i] = probability(scores + i, stored + i, order, &curve)
    starting_at(out, tail)[0] = last


cdef inline void finish_row(
    const Vector* scores, Py_ssize_t n, Py_ssize_t count, Curve curve, const Scratch* scratch, Output* output
) noexcept nogil:
    """Write the result of a search that listed `count` scores, or -1."""
    cdef Vector* stored = <Vector*>scratch.search.probabilities
    cdef Vector* out = <Vector*>output.p
    cdef Vector* listed = <Vector*>scratch.search.listed
    cdef Py_ssize_t size
    cdef double threshold, order = output.order
    output.top = curve.top
    if not isfinite(curve.top):
        put_all(out, n, 0 if curve.top == -INFINITY else NAN)
        return
    if order > 1:
        count = list_all(scores, n, floor_of(scores, &curve), scratch.search.indices)
        gather(scores, scratch.search.indices, count, -INFINITY, listed)
        curve.level = steep_entmax(listed, count, curve.top, order, stored, <int*>scratch.wide)
    cdef const Vector* kept = scores if count < 0 else listed
    cdef Vector* p = out if count < 0 else stored
    size = n if count < 0 else max(count, width(scores))
    if order == 1:  # a constant order gives each case a loop of its own
        emit(kept, stored, size, 1, curve, p)
    elif order == 0.5:
        emit(kept, stored, size, 0.5, curve, p)
    elif order < 1:
        emit(kept, stored, size, 0, curve, p)
    if count >= 0:
        scatter(p, scratch.search.indices, count, out, n)
    if output.wants_conjugate:
        threshold = curve.level + (0 if near_softmax(order) else 1 / order)
        output.conjugate = (order * expected_gap(kept, p, size, curve.top) + threshold) / (1 + order)
