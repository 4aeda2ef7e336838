# Users' compiled oracles may cimport Shape from here.

from sparsemap._ext.oracle cimport Shape  # no-cython-lint
