"""From marginals to a mixture of structures, and the derivative of its probabilities.

The active set's face is a mixture already. For a lone factor that rows describe, *peeling* finds one at one oracle
call for each structure, with no linear algebra. Each structure takes as much probability as leaves the rest of the
marginals feasible. That makes one more constraint tight, which all later structures obey. This is the construction
behind Carathéodory's theorem (Grötschel, Lovász and Schrijver, 1981).

Each structure differs from the last as little as it can. A part is then in use for one stretch of probability, or a
few, which keeps the derivative of the probabilities moderate. In the face that results, structure j has the
probability ones[j] * (the mass that is left) + <row j, the marginals that are left>.

A structure's own solver may list them by *splitting* instead. Structure 0 starts with all the probability. Structure j
then takes <row j, the marginals followed by the probabilities so far> from the structure that the row's tag names.
"""

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.active_set.active_set cimport MAX_VERTICES
from sparsemap._ext.base.arrays cimport Numbers, View, read, rows_of, view_of, write
from sparsemap._ext.base.memory cimport Arena, doubles, enlarged, ints, spend, take
from sparsemap._ext.base.threads cimport Job, Worker
from sparsemap._ext.base.vectors cimport add_at, noise, sum_at, vectorised
from sparsemap._ext.linalg.faces cimport (
    HULL,
    PEELED,
    SPLIT,
    CellKind,
    Hull,
    add_variable,
    centre,
    check_listed,
    close_cell,
    from_coordinates,
    least_dimension,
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
include "splitting.pxi"
include "mixtures.pxi"
