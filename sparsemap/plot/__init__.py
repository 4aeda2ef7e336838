"""Pictures of marginals, distributions and factor graphs.

This package needs matplotlib and networkx, which the `plot` extra installs. `import sparsemap` imports neither.

**Colours.** A part with a marginal of 1 is *certain*, and is blue. A part with a marginal between 0 and 1 is *in
doubt*, and is orange. A part that is not drawn has a marginal of exactly zero, unless you set a `threshold`. `matching`
and `distribution` use colour in their own ways.

**Inputs.** Every function but `factor_graph` takes a `Solution`. `tree`, `matching` and `lattice` also take marginals
as a NumPy array or a tensor. They, `spans` and `path` accept a graph's solution, if the graph has exactly one factor of
the kind that they draw.

**Batches.** `item` picks one item of a batch, and is a tuple if there are several batch axes. A solution's padding is
left out. Labels are optional. They belong to the chosen item, and may include its padding or not.

**Figures.** Each function returns its matplotlib axes. It makes a figure of the size that its labels need, or shrinks
the picture to fit the `ax` that you pass. `ax.figure.savefig("tree.png", dpi=200)` saves the picture, and
`matplotlib.pyplot.show()` opens it.

**Text.** Labels are plain text, even if they hold a dollar sign or `text.usetex` is on. Characters that the style's
font lacks come from any font that matplotlib has found. If no font has them, matplotlib warns. Scripts that join their
letters or run from right to left need matplotlib 3.11.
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
