"""Dependency trees and constituency trees. Their oracles are in dependency.pxi and constituency.pxi.

A lone tree has a solver of its own: chart_solver.pxi if its oracle fills a chart, and lone_tree.pxi if arcs may cross.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.active_set.active_set cimport ActiveSet, new_active_set, reweigh
from sparsemap._ext.base.arrays cimport Numbers, read
from sparsemap._ext.base.memory cimport Arena, Workspace, doubles, enlarged, ints, spend, take
from sparsemap._ext.base.vectors cimport (
    Bits,
    Doubles,
    Floats,
    Lanes,
    Vector,
    best_other,
    bits_above,
    clip,
    dot,
    fill,
    lane_bits,
    lane_max,
    lane_sum,
    larger,
    largest,
    largest_size,
    list_above,
    load,
    lowest_bit,
    noise,
    plus,
    position_of,
    splat,
    splat_as,
    store,
    vectorised,
)
from sparsemap._ext.linalg.faces cimport (
    CIRCULATION,
    GROUP,
    HULL,
    Circulation,
    Face,
    Hull,
    Hyperedge,
    Hypergraph,
    add_variable,
    best_circulation,
    close_cell,
    open_face,
)
from sparsemap._ext.linalg.sparse cimport append, close_row, reserve
from sparsemap._ext.model.program cimport (
    COUNT,
    Block,
    Input,
    Program,
    add_count,
    add_row,
    add_solver_block,
    input_score,
    literal_value,
    open_program,
)
from sparsemap._ext.model.scope cimport (
    INFEASIBLE,
    SOLVED,
    STOPPED,
    Projector,
    Scope,
    new_projector,
    position_of_literal,
)
from sparsemap._ext.model.structure cimport Effort, Structure, drop_padded_rows
from sparsemap._ext.oracle cimport Shape

include "arborescence.pxi"
include "chart_rules.pxi"
include "flows.pxi"
include "flow_steps.pxi"
include "chart_solver.pxi"
include "chart.pxi"
include "eisner.pxi"
include "siblings.pxi"
include "outside.pxi"
include "pruning.pxi"
include "cuts.pxi"
include "labels.pxi"
include "candidates.pxi"
include "set_prices.pxi"
include "tree_solver.pxi"
include "lone_tree.pxi"
include "label_elimination.pxi"
include "dependency.pxi"
include "constituency.pxi"
