"""Paths through a grid."""

from libc.math cimport INFINITY

from sparsemap._ext.base.memory cimport Arena
from sparsemap._ext.base.vectors cimport fill
from sparsemap._ext.model.scope cimport Scope
from sparsemap._ext.model.structure cimport Structure, drop_padded_cols, drop_padded_rows
from sparsemap._ext.oracle cimport Shape

include "alignment.pxi"
