"""TODO"""

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from sparsemap._ext.active_set.active_set cimport MAX_VERTICES
from sparsemap._ext.base.arrays cimport Numbers, View, read, rows_of, view_of, write
from sparsemap._ext.base.memory cimport Arena, doubles, enlarged, ints, spend, take
from sparsemap._ext.base.threads cimport Job, Worker
from sparsemap._ext.base.vectors cimport add_at, noise, sum_at, vectorised
from sparsemap._ext.linalg.faces cimport (
    HULL,
    PEELED,
    Hull,
    add_variable,
    centre,
    close_cell,
    face_vector,
    from_coordinates,
    open_face,
    random_direction,
    solve_lower,
    solve_upper,
    to_coordinates,
    unpack,
)
from sparsemap._ext.linalg.sparse cimport (
    Entry,
    SparseMatrix,
    add_row_to,
    append,
    close_row,
    open_matrix,
    reserve,
    row_dot,
)
from sparsemap._ext.model.program cimport BOX, Block, Constraint
from sparsemap._ext.model.scope cimport PADDING, Scope
from sparsemap._ext.model.structure cimport Structure

include "residual.pxi"
include "caratheodory.pxi"
include "mixtures.pxi"
