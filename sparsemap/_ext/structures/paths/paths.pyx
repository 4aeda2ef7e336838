"""Paths through an acyclic graph, and through a grid."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY
from libc.string cimport memset

from sparsemap._ext.base cimport tuning
from sparsemap._ext.base.arrays cimport View, read, rows_of
from sparsemap._ext.base.memory cimport Arena, doubles, ints, take
from sparsemap._ext.base.vectors cimport fill, vectorised
from sparsemap._ext.model.program cimport Input, Program
from sparsemap._ext.model.scope cimport PADDING, Scope
from sparsemap._ext.model.structure cimport Structure, drop_padded_cols, drop_padded_rows
from sparsemap._ext.oracle cimport Shape
from sparsemap._ext.structures.paths.flows cimport NO_PART, Arc, Network, Pin, describe_flow, relax_from_source

include "warping.pxi"
include "alignment.pxi"
include "acyclic.pxi"
include "path.pxi"
