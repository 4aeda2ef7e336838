"""Projections that need no iterative solver, shared by the engines, the structures and the mappings."""

from libc.math cimport INFINITY, nextafter
from libc.string cimport memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.base.vectors cimport (
    Bits,
    Lanes,
    bits_above,
    bits_of_maximum,
    clip,
    if_above,
    lane_sum,
    larger,
    largest,
    list_above,
    load,
    load_tail,
    lowest_bit,
    minus,
    plus,
    splat,
    store,
    vectorised,
)

include "counting.pxi"
include "sorting.pxi"
include "isotonic.pxi"
