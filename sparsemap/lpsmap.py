"""The graph API of lp-sparsemap, with that library's signatures, defaults, layouts and root rules.

A script means the same after ``from lpsmap import ...`` becomes ``from sparsemap.lpsmap import ...``. The settings
of its ADMM solver are ignored, so every answer is the optimum. As there, factors read their scores at each solve.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from sparsemap import graph
from sparsemap._backends.dispatch import as_constant
from sparsemap._base.arrays import Array, as_scores, check_not_boolean, in_one_library
from sparsemap.factors import logic, pair, sequence, tree
from sparsemap.factors.base import Factor
from sparsemap.factors.counted import counted_sequence
from sparsemap.factors.vector import VectorFactor
from sparsemap.variables import Variables

__all__ = [
    "AndOut",
    "AtMostOne",
    "Budget",
    "DepTree",
    "FactorGraph",
    "Imply",
    "Or",
    "OrOut",
    "Pair",
    "Sequence",
    "SequenceBudget",
    "TorchFactorGraph",
    "Xor",
    "XorOut",
]


class _Factor:
    def __init__(self, variables: Variables) -> None:
        self._variables = _checked(variables)

    def translate(self) -> list[Factor]:
        """Internal: the factors of the main API that mean the same."""
        raise NotImplementedError

    def _matrix_shape(self) -> tuple[int, int]:
        shape = self._variables.shape
        if len(shape) != 2 or 0 in shape:
            raise ValueError(f"{type(self).__name__} needs a matrix of variables, not the shape {shape}")
        return shape[0], shape[1]


class _Logic(_Factor):
    _kind: type[VectorFactor]

    def translate(self) -> list[Factor]:
        return [self._kind(self._variables)]


class Xor(_Logic):
    """Exactly one variable is on."""

    _kind = logic.Xor


class Or(_Logic):
    """At least one variable is on."""

    _kind = logic.Or


class AtMostOne(_Logic):
    """At most one variable is on."""

    _kind = logic.AtMostOne


class Imply(_Logic):
    """If all the other variables are on, so is the last."""

    _kind = logic.Imply


class XorOut(_Logic):
    """The last variable is the sum of the others."""

    _kind = logic.XorOut


class OrOut(_Logic):
    """The last variable is the OR of the others."""

    _kind = logic.OrOut


class AndOut(_Logic):
    """The last variable is the AND of the others."""

    _kind = logic.AndOut


class Budget(_Factor):
    """At most `budget` variables are on, or with `force_budget`, exactly that many. A fraction is rounded down."""

    def __init__(self, variables: Variables, budget: Any, force_budget: bool = False) -> None:
        super().__init__(variables)
        self.budget, self.force_budget = budget, force_budget

    def translate(self) -> list[Factor]:
        return [logic.Budget(self._variables, _whole(self.budget), self.force_budget)]


class Pair(_Factor):
    """Adds ``additionals[i]`` to the score when ``vars_i[i]`` and ``vars_j[i]`` are both on. All are read flat."""

    def __init__(self, vars_i: Variables, vars_j: Variables, additionals: Any) -> None:
        super().__init__(vars_i)
        self._partners, self._additionals = _checked(vars_j), additionals

    def translate(self) -> list[Factor]:
        left, right = self._variables.reshape(-1), self._partners.reshape(-1)
        if len(right) < len(left):
            raise ValueError(f"vars_i has {len(left)} variables, but vars_j has only {len(right)}")
        weights = _leading(self._additionals, len(left), "Pair reads one score for each pair")
        return [pair.Pair(left, right[: len(left)], weights)]


class Sequence(_Factor):
    """Tag sequences over ``(n, k)`` variables. `additionals` is read flat, as ``(n - 1, k, k)`` transitions."""

    def __init__(self, variables: Variables, additionals: Any) -> None:
        super().__init__(variables)
        self._additionals = additionals

    def translate(self) -> list[Factor]:
        n, k = self._matrix_shape()
        steps = _leading(self._additionals, (n - 1) * k * k, "Sequence reads (n - 1) * k * k transition scores")
        return [sequence.Sequence(self._variables, steps.reshape(n - 1, k, k))]


class SequenceBudget(_Factor):
    """Tag sequences over ``(n, k)`` variables with tag 0 at most `budget` times, or with `force_budget`, exactly.

    `additionals` is read flat: k scores for the first tag, ``(n - 1, k, k)`` transitions, and k for the last tag.
    """

    def __init__(self, variables: Variables, additionals: Any, budget: Any, force_budget: bool = False) -> None:
        super().__init__(variables)
        self._additionals, self.budget, self.force_budget = additionals, budget, force_budget

    def translate(self) -> list[Factor]:
        (n, k), budget = self._matrix_shape(), _whole(self.budget)
        layout = "SequenceBudget reads k start scores, (n - 1) * k * k transition scores and k end scores"
        edges = _leading(self._additionals, (n - 1) * k * k + 2 * k, layout)
        return counted_sequence(self._variables, edges, budget, bool(self.force_budget))


class DepTree(_Factor):
    """Dependency trees over ``(n, n)`` variables, with a row for each dependent.

    A row lists the root and then the other words. With `packed` it lists all words, and the root arc is on the
    diagonal. One word hangs from the root of a `projective` tree, and any number from that of other trees.
    """

    def __init__(self, variables: Variables, packed: bool = False, projective: bool = False) -> None:
        super().__init__(variables)
        self.packed, self.projective = packed, projective

    def translate(self) -> list[Factor]:
        arcs, (n, columns) = self._variables, self._matrix_shape()
        if columns != n:
            raise ValueError(f"DepTree needs variables of shape (n, n), not {arcs.shape}")
        if not self.packed:
            arcs = arcs[np.arange(n)[:, None], tree.unpacked_positions(n)]
        return [tree.DepTree(arcs, projective=self.projective, single_root=self.projective)]


class _RebuiltGraph(graph.FactorGraph):
    """Keeps its variables, and gets its factors anew for each solve."""

    def clear_factors(self) -> None:
        self._factors.clear()


class FactorGraph:
    """A graph over NumPy scores."""

    def __init__(self) -> None:
        self.variables: list[Variables] = []
        self.factors: list[_Factor] = []
        self._graph = _RebuiltGraph()

    def variable_from(self, scores: Any) -> Variables:
        """New variables with these scores."""
        self.variables.append(self._graph.variable_from(scores))
        return self.variables[-1]

    def variable(self, shape: Any) -> Variables:
        """New variables with scores of zero."""
        self.variables.append(self._graph.variable(shape))
        return self.variables[-1]

    def add(self, factor: _Factor) -> None:
        """Add a factor of this module."""
        if not isinstance(factor, _Factor):
            raise TypeError(f"add() takes the factors of sparsemap.lpsmap, not a {type(factor)}")
        self.factors.append(factor)

    def solve(self) -> None:
        """Find the optimum, and set the `value` of all variables."""
        self._translate().solve()

    def _translate(self) -> graph.FactorGraph:
        self._graph.clear_factors()
        for factor in self.factors:
            for translated in factor.translate():
                self._graph.add(translated)
        return self._graph


class TorchFactorGraph(FactorGraph):
    """A graph over tensors, whose values are differentiable."""

    def solve(
        self,
        max_iter: int = 1000,
        max_inner_iter: int = 10,
        tol: float = 1e-6,
        step_size: float = 0.1,
        adapt: bool = True,
        verbose: bool = False,
        autodetect_acyclic: bool = True,
    ) -> None:
        """Find the optimum, and set the `value` of all variables. No argument has an effect."""
        super().solve()

    def solve_map(
        self,
        max_iter: int = 1000,
        max_inner_iter: int = 10,
        tol: float = 1e-6,
        step_size: float = 0.1,
        adapt: bool = True,
        verbose: bool = False,
        autodetect_acyclic: bool = True,
    ) -> None:
        """Solve the LP relaxation of MAP, and set each `value`, without a gradient. No argument has an effect."""
        import torch  # It is optional.

        with torch.no_grad():
            self._translate().solve_map()

    def _translate(self) -> graph.FactorGraph:
        if self.variables and all(scores is None for scores in self.variables[0].store.scores):
            import torch  # It is optional.

            # Values take the library of the scores, so there must be a tensor among those.
            self._graph.update(self.variables[0], torch.zeros(self.variables[0].shape))
        return super()._translate()


def _checked(variables: Variables) -> Variables:
    if not isinstance(variables, Variables):
        raise TypeError(f"a factor takes a graph's variables or a slice of them, not a {type(variables).__name__}")
    return variables


def _whole(budget: Any) -> int:
    """Scripts pass floats and tensors, which lp-sparsemap truncates."""
    check_not_boolean(budget, "budget")
    number = as_constant(budget, "budget").reshape(-1)
    if len(number) != 1 or not 0 <= number[0] < np.inf:
        raise ValueError(f"budget must be one finite number from 0 up, not {budget}")
    return int(number[0])


def _leading(additionals: Any, count: int, layout: str) -> Array:
    """The first `count` scores in flat order, which are all that lp-sparsemap reads, whatever the shape."""
    if isinstance(additionals, (list, tuple)) and additionals:
        xp, pieces = in_one_library(additionals, "additionals")
        additionals = xp.concatenate([piece.reshape(-1) for piece in pieces])
    flat = as_scores(additionals, "additionals").reshape(-1)
    if len(flat) < count:
        raise ValueError(f"{layout}, so {count} here, but additionals has only {len(flat)}")
    if len(flat) > count:
        warnings.warn(f"{layout} from the flattened additionals; as in lp-sparsemap, the rest is ignored", stacklevel=2)
    return flat[:count]
