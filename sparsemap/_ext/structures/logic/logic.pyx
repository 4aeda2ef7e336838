"""The small factors of a graph: counts, gates, pairs, tables and linear constraints."""

import numpy as np

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, isnan
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.base.arrays cimport View, view_of
from sparsemap._ext.base.memory cimport Arena, Workspace, doubles, ints, spend
from sparsemap._ext.base.vectors cimport fill, list_above, vectorised
from sparsemap._ext.linalg.projections cimport choose
from sparsemap._ext.linalg.sparse cimport append, close_row, reserve
from sparsemap._ext.model.program cimport (
    Input,
    Rounding,
    Sides,
    add_bounds,
    add_count,
    add_free,
    add_row,
    add_weighted_row,
    input_score,
    literal_value,
    track_parts,
)
from sparsemap._ext.model.scope cimport PADDING, all_padding, parameter_of, position_of_literal
from sparsemap._ext.model.structure cimport Structure, drop_padded_rows, locate_by_row
from sparsemap._ext.oracle cimport Shape

include "counts.pxi"
include "gates.pxi"
include "pairs.pxi"
include "table.pxi"
include "linear.pxi"
include "knapsack.pxi"
