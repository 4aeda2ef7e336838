"""The kernels of the mappings, which turn each row of an array of scores into probabilities, and of their losses.

Each kernel is a `RowJob`. It works in the precision of the scores, on SIMD vectors (see base/vectors.pxd). A score of
-inf is hidden: it gets probability 0. A row that holds NaN or +inf gives NaN. The support of a row is the set of its
entries with positive probability, and its top is its best score.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN, FLT_EPSILON, FLT_MIN
from libc.limits cimport INT_MAX
from libc.math cimport (
    INFINITY, M_LN2, M_LOG2E, M_SQRT2, NAN, exp, expm1, fabs, isfinite, isnan, log, nextafter, nextafterf, pow, sqrt,
)
from libc.stdlib cimport qsort
from libc.string cimport memchr, memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.base.arrays cimport Numbers, View, read, rows_of, write
from sparsemap._ext.base.memory cimport Arena, Workspace, doubles, ints, spend, take
from sparsemap._ext.base.threads cimport Job, Worker
from sparsemap._ext.base.vectors cimport (
    Bits, Doubles, Floats, Vector, clip, exponent, fill, if_above, into_exponent, lane_bits, lane_max, lane_min,
    lane_sum, larger, largest, list_above, lowest_bit, noise, smaller, splat_as, square_root, swap_lanes, unless_above,
    vectorised, where_above,
)
from sparsemap._ext.linalg.projections cimport (
    Pool, pool_in_order, pool_ranks, project_count, ranked, sort_by_score, write_soft_ranks,
)

# What all kernels share.
include "rows/padding.pxi"
include "rows/sums.pxi"
include "rows/selection.pxi"
include "rows/exp_log.pxi"
include "rows/strided.pxi"
include "rows/job.pxi"

# Entmax, which includes softmax and sparsemax, and what builds on it.
include "entmax/threshold.pxi"
include "entmax/long_rows.pxi"
include "entmax/short_rows.pxi"
include "entmax/large_alpha.pxi"
include "entmax/forward.pxi"
include "entmax/backward.pxi"
include "entmax/loss.pxi"
include "entmax/temperature.pxi"
include "entmax/top_k.pxi"

include "total_variation.pxi"
include "pooled.pxi"
include "bounded.pxi"
include "bounded_backward.pxi"
include "ranks.pxi"
include "hinge.pxi"
