"""The entry points that Python calls, each a job over a batch: solve, backward, argmax and the k best.

Start reading at routes.pxi and stages.pxi, which take one item from its scores to its marginals and their face.
"""

import enum

import numpy as np

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize, PyByteArray_Resize
from libc.float cimport DBL_MAX, FLT_EPSILON
from libc.math cimport INFINITY, fabs, isfinite, isnan, rint
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.active_set.active_set cimport MAX_VERTICES, ActiveSet, new_active_set
from sparsemap._ext.base.arrays cimport Numbers, View, read, rows_of, view_of, write
from sparsemap._ext.base.memory cimport Arena, Workspace, doubles, enlarged, ints, spend, take
from sparsemap._ext.base.threads cimport Job, Worker
from sparsemap._ext.base.vectors cimport Bits, fill, largest, largest_size, list_above, lowest_bit, vectorised
from sparsemap._ext.decomposition.decomposition cimport peel
from sparsemap._ext.linalg.faces cimport (
    FREE,
    SPLIT,
    Dependence,
    Face,
    add_dependence,
    add_variable,
    add_vertex,
    apply_cells,
    apply_circulation,
    clear_face,
    close_cell,
    drop_redundancies,
    enforce_rows,
    face_vector,
    factorise_face,
    find_redundancies,
    largest_hull,
    least_dimension,
    multiply_with_parameters,
    open_face,
    pack,
    packed_size,
    set_packed_temperature,
    unpack,
)
from sparsemap._ext.linalg.sparse cimport Entry, add_row_to, append, close_row, reserve, row_dot
from sparsemap._ext.model.extremes cimport (
    Extremes,
    common_fill,
    load_extra,
    note_marginals,
    note_vertex,
    screen,
    soften_for_oracle,
    soften_program,
)
from sparsemap._ext.model.problem cimport Group, Member, Problem
from sparsemap._ext.model.program cimport (
    BOX,
    COUNT,
    INVALID,
    SOLVER,
    Block,
    Input,
    Program,
    add_free,
    add_row,
    add_solver_block,
    blame,
    close_program,
    gold_at,
    is_broken,
    lower_of,
    open_program,
    rescale,
    share_with_copies,
    upper_of,
)
from sparsemap._ext.model.scope cimport (
    BAD_GOLD,
    BAD_SCORE,
    FORBIDDEN_GOLD,
    ILL_CONDITIONED,
    INFEASIBLE,
    OUT_OF_RANGE,
    PADDING,
    SOLVED,
    STOPPED,
    UNBOUNDED,
    Listing,
    Projector,
    Scope,
    position_of_literal,
)
from sparsemap._ext.model.structure cimport Effort, Structure
from sparsemap._ext.newton.newton cimport (
    Limits,
    Outcome,
    add_lazy_rows,
    add_part_dependences,
    add_tight_rows,
    finish_extras,
    finish_face,
    is_well_conditioned,
    normalise,
    optimise,
    optimise_linear,
    proves_conflict,
    round_solution,
    tie_for,
)

include "item.pxi"
include "gold.pxi"
include "assembly.pxi"
include "export.pxi"
include "stages.pxi"
include "listing.pxi"
include "routes.pxi"
include "results.pxi"
include "forward.pxi"
include "backward.pxi"
include "slopes.pxi"
include "argmax.pxi"
include "kbest.pxi"
