"""Dependency trees and constituency trees. Their oracles are in dependency.pxi and constituency.pxi."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.base.memory cimport Arena, doubles, ints, spend, take
from sparsemap._ext.base.vectors cimport (
    Bits,
    Lanes,
    best_other,
    bits_above,
    fill,
    larger,
    largest,
    list_above,
    load,
    lowest_bit,
    plus,
    position_of,
    splat,
    store,
    vectorised,
)
from sparsemap._ext.model.program cimport COUNT, Program, add_count, add_row, literal_value
from sparsemap._ext.model.scope cimport Scope, position_of_literal
from sparsemap._ext.model.structure cimport Structure, drop_padded_rows
from sparsemap._ext.oracle cimport Shape

include "arborescence.pxi"
include "chart.pxi"
include "eisner.pxi"
include "outside.pxi"
include "pruning.pxi"
include "cuts.pxi"
include "dependency.pxi"
include "constituency.pxi"
