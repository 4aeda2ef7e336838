"""The graph API of the lp-sparsemap library, with its signatures, defaults, layouts and root rules.

To move a script over, change `from lpsmap import ...` to `from sparsemap.lpsmap import ...`. Import every name from
here. The top level of `sparsemap` has classes of the same names with other defaults, and the graphs and factors of the
two do not mix. For new code, prefer the top level, which adds batches, padding and losses.

A graph has *variables*, which are on (1) or off (0) and each have a score, and *factors*, which constrain or score
groups of them. Solving gives each variable a `value` from 0 to 1. The values maximise the total score minus half their
sum of squares, subject to each factor. As in lp-sparsemap, factors read their scores anew at each solve.

These things differ from lp-sparsemap:

- The values are the optimum, and the gradients are its derivative. The settings of lp-sparsemap's iterative solver are
  accepted and ignored. That solver often stops short of the optimum, so numbers can differ a lot.
- Factors that conflict, a NaN score, or too few `additionals` raise an error. Surplus `additionals` are ignored, as in
  lp-sparsemap, but with a warning.
- Indexing variables that were already indexed follows NumPy's rules.
- The low-level classes of `lpsmap.ad3qp` are absent.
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
    """Exactly one variable is on.

    Args:
        variables: A graph's variables, or some of them, in any shape.

    Examples:
        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([1.0, 0.5, -1.0])
        >>> graph.add(lpsmap.Xor(u))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [0.75, 0.25, 0.0]
    """

    _kind = logic.Xor


class Or(_Logic):
    """At least one variable is on.

    Args:
        variables: A graph's variables, or some of them, in any shape.

    Examples:
        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([-1.0, -1.5])
        >>> graph.add(lpsmap.Or(u))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [0.75, 0.25]
    """

    _kind = logic.Or


class AtMostOne(_Logic):
    """At most one variable is on.

    Args:
        variables: A graph's variables, or some of them, in any shape.

    Examples:
        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([1.0, 0.5])
        >>> graph.add(lpsmap.AtMostOne(u))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [0.75, 0.25]
    """

    _kind = logic.AtMostOne


class Imply(_Logic):
    """If all the other variables are on, so is the last.

    Args:
        variables: A graph's variables, or some of them, in any shape. They are read flat, and the last is the
            conclusion.

    Examples:
        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([0.75, 0.25])
        >>> graph.add(lpsmap.Imply(u))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [0.5, 0.5]
    """

    _kind = logic.Imply


class XorOut(_Logic):
    """The last variable is the sum of the others, so at most one of those is on.

    Args:
        variables: A graph's variables, or some of them, in any shape. They are read flat, and the last is the output.

    Examples:
        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([0.5, 0.5, 0.25])
        >>> graph.add(lpsmap.XorOut(u))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [0.25, 0.25, 0.5]
    """

    _kind = logic.XorOut


class OrOut(_Logic):
    """The last variable is on exactly when at least one of the others is.

    Args:
        variables: A graph's variables, or some of them, in any shape. They are read flat, and the last is the output.

    Examples:
        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([1.0, 0.25, 0.5])
        >>> graph.add(lpsmap.OrOut(u))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [0.75, 0.25, 0.75]
    """

    _kind = logic.OrOut


class AndOut(_Logic):
    """The last variable is on exactly when all the others are.

    Args:
        variables: A graph's variables, or some of them, in any shape. They are read flat, and the last is the output.

    Examples:
        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([1.0, 0.25, 0.75])
        >>> graph.add(lpsmap.AndOut(u))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [1.0, 0.5, 0.5]
    """

    _kind = logic.AndOut


class Budget(_Factor):
    """At most `budget` variables are on.

    Args:
        variables: A graph's variables, or some of them, in any shape.
        budget: A number from 0 up. A fraction is rounded down.
        force_budget: Whether exactly that many must be on. This option comes from forks of lp-sparsemap.

    Examples:
        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([1.0, 1.0, 0.75])
        >>> graph.add(lpsmap.Budget(u, budget=2))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [0.75, 0.75, 0.5]
    """

    def __init__(self, variables: Variables, budget: Any, force_budget: bool = False) -> None:
        super().__init__(variables)
        self.budget, self.force_budget = budget, force_budget

    def translate(self) -> list[Factor]:
        return [logic.Budget(self._variables, _whole(self.budget), self.force_budget)]


class Pair(_Factor):
    """Adds `additionals[i]` to the score when `vars_i[i]` and `vars_j[i]` are both on.

    All three arguments are read flat, whatever their shapes.

    Args:
        vars_i: The first variable of each pair.
        vars_j: The second variable of each pair.
        additionals: One score for each pair.

    Examples:
        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([0.5, 0.5])
        >>> graph.add(lpsmap.Pair(u[:1], u[1:], [0.5]))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [0.75, 0.75]
    """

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
    """Each of `n` positions has one of `k` tags, and each two neighbouring tags have a score.

    Args:
        variables: `(n, k)`, indexed `[position, tag]`.
        additionals: The transition scores. They are read flat, as `(n - 1, k, k)` indexed `[position, previous, next]`.

    Examples:
        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable((2, 2))
        >>> graph.add(lpsmap.Sequence(u, [1.0, 0.0, 0.0, 0.0]))  # Tag 0 after tag 0 scores 1.
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [[0.75, 0.25], [0.75, 0.25]]
    """

    def __init__(self, variables: Variables, additionals: Any) -> None:
        super().__init__(variables)
        self._additionals = additionals

    def translate(self) -> list[Factor]:
        n, k = self._matrix_shape()
        steps = _leading(self._additionals, (n - 1) * k * k, "Sequence reads (n - 1) * k * k transition scores")
        return [sequence.Sequence(self._variables, steps.reshape(n - 1, k, k))]


class SequenceBudget(_Factor):
    """A tag sequence in which tag 0 appears at most `budget` times.

    This factor comes from forks of lp-sparsemap. With two tags it runs compiled code. With more tags, or with
    transition scores above 1e7 in size, it runs in Python and is much slower.

    With two tags, `additionals` of shape `(n + 1, 2, 2)` has four entries too many. It is read flat all the same, so
    its `[i, 0, 0]` scores a step from tag 1 to tag 0. To have it read as `[position, previous, next]`, pass
    `additionals.reshape(-1)[2:-2]`.

    Args:
        variables: `(n, k)`, indexed `[position, tag]`.
        additionals: Scores that are read flat. First come `k` for the first tag, then the transitions as
            `(n - 1, k, k)`, and then `k` for the last tag.
        budget: A number from 0 up. A fraction is rounded down.
        force_budget: Whether tag 0 must appear exactly that many times.

    Examples:
        Both positions prefer tag 0, but only one can have it.

        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([[1.0, 0.0], [1.0, 0.0]])
        >>> graph.add(lpsmap.SequenceBudget(u, [0.0] * 8, budget=1))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [[0.5, 0.5], [0.5, 0.5]]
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
    """The variables that are on form a dependency tree over `n` words.

    Args:
        variables: `(n, n)`, with a row of possible heads for each dependent.
        packed: The order within a row. If False, a row lists the root and then the other words. If True, it lists all
            the words, and the diagonal holds the arc from the root.
        projective: Whether to allow only trees whose arcs do not cross. Exactly one word hangs from the root of a
            projective tree. In other trees, several may.

    Examples:
        Word 0 hangs from the root. Word 1 prefers word 0 to the root.

        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([[2.0, 0.0], [0.5, 0.0]])
        >>> graph.add(lpsmap.DepTree(u, packed=True))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [[1.0, 0.0], [0.75, 0.25]]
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
    """A graph of variables and factors, with NumPy scores. For gradients, use `TorchFactorGraph`.

    Attributes:
        variables: The arrays of variables, in the order of their creation.
        factors: The factors, in the order in which they were added.

    Examples:
        Each row has exactly one variable on, and the first column has at most one.

        >>> from sparsemap import lpsmap
        >>> graph = lpsmap.FactorGraph()
        >>> u = graph.variable_from([[1.5, 0.0], [0.5, 0.0]])
        >>> graph.add(lpsmap.Xor(u[0]))
        >>> graph.add(lpsmap.Xor(u[1]))
        >>> graph.add(lpsmap.AtMostOne(u[:, 0]))
        >>> graph.solve()
        >>> u.value.round(2).tolist()
        [[0.75, 0.25], [0.25, 0.75]]
    """

    def __init__(self) -> None:
        self.variables: list[Variables] = []
        self.factors: list[_Factor] = []
        self._graph = _RebuiltGraph()

    def variable_from(self, scores: Any) -> Variables:
        """Add an array of variables with the given scores.

        Args:
            scores: One score for each variable, in any shape.

        Returns:
            The variables, in that shape. Index them as a NumPy array to choose some for a factor.
        """
        self.variables.append(self._graph.variable_from(scores))
        return self.variables[-1]

    def variable(self, shape: Any) -> Variables:
        """Add an array of variables whose scores are zero.

        Args:
            shape: The array's shape.

        Returns:
            The variables.
        """
        self.variables.append(self._graph.variable(shape))
        return self.variables[-1]

    def add(self, factor: _Factor) -> None:
        """Add a factor over some of the graph's variables.

        Args:
            factor: A factor from `sparsemap.lpsmap`. Those of the top level raise `TypeError`.
        """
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
    """A `FactorGraph` whose scores are tensors. Its values are differentiable in the scores and in `additionals`.

    Examples:
        >>> import torch
        >>> from sparsemap import lpsmap
        >>> scores = torch.tensor([1.0, 0.5], requires_grad=True)
        >>> graph = lpsmap.TorchFactorGraph()
        >>> u = graph.variable_from(scores)
        >>> graph.add(lpsmap.Xor(u))
        >>> graph.solve()
        >>> u.value.detach()
        tensor([0.7500, 0.2500])
        >>> u.value[0].backward()
        >>> scores.grad
        tensor([ 0.5000, -0.5000])
    """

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
        """Find the optimum, and set the `value` of all variables.

        The arguments are the settings of lp-sparsemap's solver. They are accepted so that its scripts run unchanged.

        Args:
            max_iter: Ignored.
            max_inner_iter: Ignored.
            tol: Ignored.
            step_size: Ignored.
            adapt: Ignored.
            verbose: Ignored.
            autodetect_acyclic: Ignored.
        """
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
        """Maximise the total score alone, without the squared penalty, and set the `value` of all variables.

        This solves a linear programme that relaxes the search for the best assignment. So the values can be fractions
        when factors share variables. They have no gradient.

        Args:
            max_iter: Ignored.
            max_inner_iter: Ignored.
            tol: Ignored.
            step_size: Ignored.
            adapt: Ignored.
            verbose: Ignored.
            autodetect_acyclic: Ignored.
        """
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
