# Projections onto a program's blocks, and the faces that they land on.

from sparsemap._ext.face cimport Face
from sparsemap._ext.program cimport Block, Program


# Project the block's part of `scores` into program.marginals. Returns a Status.
cdef int project_block(Program* program, Block* block, const double* scores) except -1 nogil

# Add the block's cell, and set `slots`, which start at -1, for its variables that move.
# Values within `tie` of a bound are on it.
cdef int add_block_face(Program* program, const Block* block, Face* face, int* slots, double tie) except -1 nogil

# Add the program's row, restricted to the variables that move.
cdef int add_row_face(const Program* program, int row, Face* face, const int* slots) except -1 nogil

# Build the face of a finished solve, and write the extra marginals. A bound within `tie` is taken to be met.
cdef int finish(Program* program, Face* face, double tie) except -1 nogil

# The part of that for the factors that rows describe.
cdef int finish_extras(Program* program, Face* face, const int* slots) except -1 nogil
