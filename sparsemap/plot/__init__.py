"""Pictures of marginals, distributions and factor graphs, on matplotlib.

Each function draws on `ax`, or on a new figure of the size that its labels need, and returns the axes.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("sparsemap.plot needs matplotlib and networkx: pip install matplotlib networkx") from error

from sparsemap.plot._distribution import distribution
from sparsemap.plot._factor_graph import factor_graph
from sparsemap.plot._lattice import lattice
from sparsemap.plot._matching import matching
from sparsemap.plot._path import path
from sparsemap.plot._spans import spans
from sparsemap.plot._tree import tree

__all__ = ["distribution", "factor_graph", "lattice", "matching", "path", "spans", "tree"]
