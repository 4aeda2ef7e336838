"""Tag sequences, highlights and segments. Their oracles are in tags.pxi, highlights.pxi and segments.pxi."""

import numpy as np

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, isfinite
from libc.string cimport memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.active_set.active_set cimport new_active_set
from sparsemap._ext.base.memory cimport Arena, Workspace, doubles, ints, spend, take
from sparsemap._ext.base.vectors cimport (
    Bits,
    Lanes,
    best_other,
    bits_above,
    fill,
    if_above,
    lane_bits,
    lane_max,
    lane_sum,
    larger,
    largest,
    list_above,
    load,
    lowest_bit,
    minus,
    noise,
    plus,
    plus_product,
    position_of,
    splat,
    store,
    vectorised,
)
from sparsemap._ext.linalg.faces cimport GROUP, SPLIT, Cell, Face, Hull, add_variable, check_listed, close_cell
from sparsemap._ext.linalg.sparse cimport Entry, SparseMatrix, append, close_row, open_matrix, reserve, row_dot
from sparsemap._ext.model.program cimport Block, Program, add_solver_block
from sparsemap._ext.model.scope cimport (
    INFEASIBLE,
    SOLVED,
    STOPPED,
    Projector,
    Scope,
    new_projector,
    position_of_literal,
)
from sparsemap._ext.model.structure cimport Structure, drop_padded_rows, locate_by_row
from sparsemap._ext.oracle cimport Shape
from sparsemap._ext.structures.logic.logic cimport describe_pairs, finish_pairs
from sparsemap._ext.structures.paths.flows cimport Arc, Network, Pin, describe_flow

include "viterbi.pxi"
include "chain_state.pxi"
include "chain_forest.pxi"
include "chain_step.pxi"
include "chain_newton.pxi"
include "chain_face.pxi"
include "chain_mixture.pxi"
include "chain_trial.pxi"
include "chain.pxi"
include "tags.pxi"
include "highlights.pxi"
include "semi_markov.pxi"
include "segment_network.pxi"
include "segments.pxi"
