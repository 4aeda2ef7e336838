"""Bipartite matchings, transport plans, and rankings, which match items with ranks."""

from libc.math cimport INFINITY, NAN, fabs, frexp, isnan, ldexp, rint, sqrt
from libc.string cimport memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.active_set.active_set cimport new_active_set
from sparsemap._ext.base.arrays cimport View, view_of
from sparsemap._ext.base.memory cimport Arena, Workspace, doubles, ints, spend, take
from sparsemap._ext.base.vectors cimport (
    Bits,
    Lanes,
    add_exactly,
    bits_of_maximum,
    clip,
    fill,
    if_above,
    lane_bits,
    lane_sum,
    larger,
    largest,
    largest_size,
    load,
    lowest_bit,
    minus,
    noise,
    plus,
    position_of,
    splat,
    store,
    vectorised,
)
from sparsemap._ext.linalg.faces cimport (
    FREE,
    GROUP,
    Bipartite,
    Dependence,
    Face,
    add_variable,
    close_cell,
    depend_on_bound,
    open_sums_face,
    solve_bipartite,
)
from sparsemap._ext.linalg.projections cimport Pool, pool_in_order, pool_ranks, sort_by_score, write_soft_ranks
from sparsemap._ext.linalg.sparse cimport Entry, append, close_row, open_matrix, reserve
from sparsemap._ext.model.program cimport (
    CHOSEN,
    INVALID,
    Block,
    Input,
    Program,
    Rounding,
    Sides,
    add_bounds,
    add_count,
    add_solver_block,
    add_weighted_row,
    blame,
    gold_at,
    input_score,
    open_program,
)
from sparsemap._ext.model.scope cimport (
    INFEASIBLE,
    PADDING,
    SOLVED,
    STOPPED,
    Projector,
    Scope,
    new_projector,
    parameter_of,
)
from sparsemap._ext.model.structure cimport Effort, Structure, drop_padded_cols, drop_padded_rows
from sparsemap._ext.oracle cimport Shape

include "assignment.pxi"
include "transport/masses.pxi"
include "transport/plan.pxi"
include "transport/components.pxi"
include "transport/prices.pxi"
include "transport/cooling.pxi"
include "transport/reading.pxi"
include "transport/writing.pxi"
include "transport/face.pxi"
include "transport/alone.pxi"
include "transport.pxi"
include "matching.pxi"
include "ranking.pxi"
