"""Exact, fast SparseMAP and LP-SparseMAP for NumPy and PyTorch."""

from sparsemap._threads import set_num_threads
from sparsemap.errors import ConvergenceError, ConvergenceWarning, InfeasibleError
from sparsemap.factors.base import Factor
from sparsemap.factors.linear import Knapsack, Linear
from sparsemap.factors.logic import AndOut, AtMostOne, Budget, Imply, Or, OrOut, Xor, XorOut
from sparsemap.factors.matching import Matching
from sparsemap.factors.pair import Pair
from sparsemap.factors.sequence import Sequence
from sparsemap.factors.table import Table
from sparsemap.factors.tree import DepTree
from sparsemap.graph import FactorGraph, TorchFactorGraph
from sparsemap.solution import Solution
from sparsemap.variables import Variables

__all__ = [
    "AndOut",
    "AtMostOne",
    "Budget",
    "ConvergenceError",
    "ConvergenceWarning",
    "DepTree",
    "Factor",
    "FactorGraph",
    "Imply",
    "InfeasibleError",
    "Knapsack",
    "Linear",
    "Matching",
    "Or",
    "OrOut",
    "Pair",
    "Sequence",
    "Solution",
    "Table",
    "TorchFactorGraph",
    "Variables",
    "Xor",
    "XorOut",
    "set_num_threads",
]
