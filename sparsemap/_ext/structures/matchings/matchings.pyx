"""Bipartite matchings, and rankings, which match items with ranks."""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from sparsemap._ext.active_set.active_set cimport new_active_set
from sparsemap._ext.base.memory cimport Arena, Workspace, doubles, ints, spend, take
from sparsemap._ext.base.vectors cimport Bits, bits_of_maximum, fill, largest, lowest_bit, position_of, vectorised
from sparsemap._ext.linalg.faces cimport GROUP, Face, add_variable, close_cell
from sparsemap._ext.linalg.projections cimport Pool, pool_in_order, pool_ranks, sort_by_score, write_soft_ranks
from sparsemap._ext.linalg.sparse cimport reserve
from sparsemap._ext.model.program cimport CHOSEN, Block, Program, add_count, add_solver_block
from sparsemap._ext.model.scope cimport INFEASIBLE, SOLVED, Projector, Scope, new_projector
from sparsemap._ext.model.structure cimport Structure, drop_padded_cols, drop_padded_rows
from sparsemap._ext.oracle cimport Shape

include "assignment.pxi"
include "matching.pxi"
include "ranking.pxi"
