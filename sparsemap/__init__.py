"""Exact, fast SparseMAP and LP-SparseMAP for NumPy and PyTorch.

A model gives a score to each *part* of a *structure*, such as each arc of a tree. SparseMAP turns those scores into a
*mixture*, a weighted average of a few structures. The *marginals* are each part's total weight in that mixture. Most of
them are exactly zero, and they are differentiable in the scores.

- A factor, such as `DepTree`, `Sequence` or `Matching`, holds scores and a kind of structure. `Factor` describes the
  methods that all factors have.
- A `FactorGraph` combines factors that share variables. This is LP-SparseMAP.
- A mapping, such as `sparsemax` or `entmax15`, is a function of one row of scores.
- `sparsemap.nn` has torch layers, `sparsemap.decoding` generates sequences, and `sparsemap.plot` draws solutions.

`import sparsemap` does not import torch.

Examples:
    >>> from sparsemap import DepTree
    >>> tree = DepTree([[0.0, 0.0, 1.0], [1.0, 1.0, 0.0]])  # The tree [2, 0] scores 2, and [0, 1] scores 1.
    >>> tree.argmax().tolist()
    [2, 0]
    >>> tree.solve().marginals.round(2).tolist()
    [[0.25, 0.0, 0.75], [0.75, 0.25, 0.0]]
"""

import importlib
import sys
from typing import TYPE_CHECKING

from sparsemap import mappings
from sparsemap._base.threads import set_num_threads
from sparsemap.distribution import Distribution
from sparsemap.errors import ConvergenceError, ConvergenceWarning, InfeasibleError
from sparsemap.factors.alignment import Alignment
from sparsemap.factors.base import Factor
from sparsemap.factors.custom import Custom
from sparsemap.factors.highlights import Highlights
from sparsemap.factors.knapsack import Knapsack
from sparsemap.factors.linear import Linear
from sparsemap.factors.logic import AndOut, AtMostOne, BitVector, Budget, Imply, Or, OrOut, Xor, XorOut
from sparsemap.factors.matching import Matching
from sparsemap.factors.pair import Pair
from sparsemap.factors.path import Path
from sparsemap.factors.ranking import Ranking
from sparsemap.factors.segments import Segments
from sparsemap.factors.sequence import Sequence
from sparsemap.factors.spans import SpanTree
from sparsemap.factors.table import Table
from sparsemap.factors.transport import Transport
from sparsemap.factors.tree import DepTree
from sparsemap.graph import FactorGraph, TorchFactorGraph
from sparsemap.mappings import *  # noqa: F403
from sparsemap.oracles import check_oracle, get_include
from sparsemap.solution import Solution
from sparsemap.variables import Variables

__version__ = "0.2.0"

__all__ = [
    "Alignment",
    "AndOut",
    "AtMostOne",
    "BitVector",
    "Budget",
    "ConvergenceError",
    "ConvergenceWarning",
    "Custom",
    "DepTree",
    "Distribution",
    "Factor",
    "FactorGraph",
    "Highlights",
    "Imply",
    "InfeasibleError",
    "Knapsack",
    "Linear",
    "Matching",
    "Or",
    "OrOut",
    "Pair",
    "Path",
    "Ranking",
    "Segments",
    "Sequence",
    "Solution",
    "SpanTree",
    "Table",
    "TorchFactorGraph",
    "Transport",
    "Variables",
    "Xor",
    "XorOut",
    "check_oracle",
    "get_include",
    "set_num_threads",
]
__all__ += mappings.__all__

if TYPE_CHECKING:
    from sparsemap import decoding as decoding
    from sparsemap import nn as nn
    from sparsemap import plot as plot
else:

    def __getattr__(name: str) -> object:
        """The subpackages that need torch or matplotlib are imported when they are first used."""
        if name in ("decoding", "lpsmap", "nn", "plot"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if sys.modules.get("torch") is not None:
    importlib.import_module("sparsemap._backends.torch_rows")  # torch.export.load looks its operators up by name.
