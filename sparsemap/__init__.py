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
from sparsemap.mappings import (
    constrained_softmax,
    constrained_sparsemax,
    entmax,
    entmax15,
    entmax15_loss,
    entmax_loss,
    fusedmax,
    oscarmax,
    sparsegen,
    sparsegen_lin,
    sparsegen_lin_hinge_loss,
    sparsehourglass,
    sparsehourglass_hinge_loss,
    sparsemax,
    sparsemax_hinge_loss,
    sparsemax_loss,
)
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
    "constrained_softmax",
    "constrained_sparsemax",
    "entmax",
    "entmax15",
    "entmax15_loss",
    "entmax_loss",
    "fusedmax",
    "oscarmax",
    "set_num_threads",
    "sparsegen",
    "sparsegen_lin",
    "sparsegen_lin_hinge_loss",
    "sparsehourglass",
    "sparsehourglass_hinge_loss",
    "sparsemax",
    "sparsemax_hinge_loss",
    "sparsemax_loss",
]
