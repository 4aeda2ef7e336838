"""Factor graphs: LP-SparseMAP over factors that share variables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from sparsemap._backends import dispatch
from sparsemap._backends.dispatch import as_constant
from sparsemap._base.arrays import (
    Array,
    Shape,
    as_scores,
    as_setting,
    check_not_boolean,
    check_shape,
    detached,
    is_tensor,
    library,
    positions_of,
)
from sparsemap._engine.gold import Gold, dense_gold
from sparsemap._engine.layout import MAX_SCORES
from sparsemap._engine.model import Model, Setting
from sparsemap._engine.options import LINEAR, Options, checked_options
from sparsemap._engine.solve import Task
from sparsemap.factors.base import Factor
from sparsemap.solution import Solution
from sparsemap.variables import Variables

AnyFactor = TypeVar("AnyFactor", bound=Factor)


class FactorGraph:
    """Maximises ``<scores, u> + <extra scores, v> - temperature / 2 * |u|^2`` with u in every factor's polytope.

    Each variable is penalised once, and one that no factor touches lies in [0, 1]. The first `batch_dims` axes
    of all scores are batch axes; variables are indexed without them.
    """

    def __init__(self, batch_dims: int = 0) -> None:
        check_not_boolean(batch_dims, "batch_dims")
        if not isinstance(batch_dims, (int, np.integer)) or batch_dims < 0:
            raise ValueError(f"batch_dims must be a whole number, not {batch_dims}")
        self.batch_dims = batch_dims
        self._variables: list[Variables] = []
        self._scores: list[Array | None] = []
        self._masks: list[Setting | None] = []
        self._factors: list[Factor] = []
        self._size = 0
        self._values: Sequence[Array] = ()

    def variable_from(self, scores: Any, mask: Any = None) -> Variables:
        """New variables with these scores. Where `mask` is False they are padding, and off for all factors."""
        scores = as_scores(scores, "scores")
        dispatch.refuse_tracers(scores)
        if scores.ndim < self.batch_dims:
            raise ValueError(f"scores of shape {tuple(scores.shape)} lack the graph's {self.batch_dims} batch axes")
        variables = self.variable(tuple(scores.shape[self.batch_dims :]), mask)
        self._scores[-1] = scores
        return variables

    def variable(self, shape: int | Sequence[int] = (), mask: Any = None) -> Variables:
        """New variables with scores of zero. The shape leaves out the batch axes."""
        shape = tuple(shape) if isinstance(shape, (tuple, Sequence)) else (shape,)
        for size in shape:
            check_not_boolean(size, "shape")
        end = self._size + math.prod(shape)
        if min(shape, default=0) < 0 or end > MAX_SCORES:
            raise ValueError(f"cannot add variables of shape {shape}; a graph holds at most {MAX_SCORES}")
        variables = Variables(self, np.arange(self._size, end, dtype=np.int32).reshape(shape), len(self._variables))
        self._variables.append(variables)
        self._scores.append(None)
        self._masks.append(None if mask is None else Setting(as_setting(mask, "mask"), len(shape)))
        self._size = end
        return variables

    def add(self, factor: AnyFactor) -> AnyFactor:
        """Add a factor that was built on this graph's variables, and return it."""
        if not isinstance(factor, Factor):
            raise TypeError(f"add() takes a sparsemap.Factor, not a {type(factor)}")
        if factor._graph is not self:
            raise ValueError("add() takes a factor that was built on this graph's variables")
        self._factors.append(factor)
        return factor

    def update(self, target: Variables | Factor, scores: Any, mask: Any = None) -> None:
        """Give new scores to variables (and a new mask, if one is passed), or new weights to a factor.

        The next solve uses them; the graph stays as it is, and the batch size may change.
        """
        if getattr(target, "_graph", None) is not self:
            raise ValueError("update() takes variables or a factor of this graph")
        scores = as_scores(scores, "scores")
        if isinstance(target, Factor):
            target._replace_extra(scores)
            return
        if target._index is None:
            raise ValueError("update() takes the array that variable_from() or variable() returned, not a slice")
        if scores.ndim != self.batch_dims + target.ndim or scores.shape[self.batch_dims :] != target.shape:
            raise ValueError(
                f"scores need {self.batch_dims} batch axes and then the shape {target.shape}, not {tuple(scores.shape)}"
            )
        self._scores[target._index] = scores
        if mask is not None:
            self._masks[target._index] = Setting(as_setting(mask, "mask"), target.ndim)

    def solve(
        self, *, temperature: float = 1.0, method: str = "auto", tol: float | None = None, max_iter: int | None = None
    ) -> Solution:
        """Find the optimum, and set the `value` of all variables.

        `max_iter` limits the Newton steps that bring factors to agree, so a graph with one factor ignores it.
        """
        options = checked_options(temperature, method, tol, max_iter, 0.0)
        return self._solve(options if len(self._factors) > 1 or max_iter is None else options._replace(max_iter=None))

    def solve_map(self, *, exact: bool = False, time_limit: float | None = None) -> Solution:
        """Maximise the score without a penalty, and set the `value` of all variables.

        This solves the LP relaxation, and the result's `integral` says whether that gave a 0/1 assignment, which
        is then the best one. With `exact`, it searches for the best 0/1 assignment, which is NP-hard in general.

        `time_limit` bounds that search, in seconds for the whole batch. An item that reaches it gets the best
        assignment so far, with `converged` false and a `ConvergenceWarning`; its `gap` bounds the score it may miss.
        """
        if time_limit is not None and not (exact and time_limit > 0):
            raise ValueError(f"time_limit needs exact=True and a positive number of seconds, not {time_limit!r}")
        return self._solve(LINEAR._replace(integral=True, time_limit=time_limit) if exact else LINEAR)

    def loss(
        self,
        gold: Mapping[Variables, Any],
        *,
        margin: float = 0.0,
        temperature: float = 1.0,
        reduction: str = "mean",
        method: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> Array:
        """The LP-SparseMAP loss; see `Factor.loss`.

        `gold` covers every variable. Its values are 0/1 arrays shaped like the variables' `value`, or for the
        variables of a tree, matching or sequence, that factor's compact form.
        """
        if not isinstance(gold, Mapping) or any(getattr(key, "_graph", None) is not self for key in gold):
            raise ValueError("gold must be a dict from this graph's variables to their gold values")
        covered = np.zeros(self._size, bool)
        for variables in gold:
            covered[positions_of(variables._literals)] = True
        if not covered.all():
            raise ValueError(f"gold must cover every variable, but {np.sum(~covered)} of {self._size} have none")
        options = checked_options(temperature, method, tol, max_iter, margin)
        pieces = [self._gold_for(variables, values) for variables, values in gold.items()]
        batch, arrays = self._inputs()
        return dispatch.loss(Task(self._model(), batch, options, pieces), arrays, reduction)

    def to_networkx(self, names: Any = None, *, item: int | tuple[int, ...] | None = None) -> Any:
        """A bipartite networkx graph of the variables and factors, with one item's values once solved.

        `names` has, for each variable array, a name or labels in the array's shape.
        """
        from sparsemap._networkx import factor_graph, portable  # networkx is optional

        return portable(factor_graph(self, names, item))

    def __getstate__(self) -> dict[str, Any]:
        # torch cannot copy a tensor that is the result of a differentiable operation.
        return {**vars(self), "_values": list(map(detached, self._values))}

    def __repr__(self) -> str:
        return f"FactorGraph({self._size} variables, {len(self._factors)} factors, batch_dims={self.batch_dims})"

    @property
    def _batch(self) -> Shape:
        """Scores may have batch axes of length 1, which broadcast."""
        if not self.batch_dims:
            return ()
        shapes = {tuple(scores.shape[: self.batch_dims]) for scores in self._scores if scores is not None}
        if len(shapes) == 1:
            return shapes.pop()
        try:
            return np.broadcast_shapes((1,) * self.batch_dims, *shapes)
        except ValueError:
            raise ValueError(f"the variables have different batch shapes: {sorted(shapes)}") from None

    def _inputs(self) -> tuple[Shape, list[Array | None]]:
        if not self._variables:
            raise ValueError("the graph has no variables")
        batch, arrays = self._batch, self._scores.copy()
        for factor in self._factors:
            for extra in factor._extras:
                arrays.append(extra.array)
                if extra.array is not None:
                    check_shape(extra.array, batch + extra.shape, extra.name)
        if arrays[0] is None and all(scores is None for scores in self._scores):
            like: Array = next((array for array in arrays if array is not None), np.zeros(()))
            arrays[0] = like.new_zeros(()) if is_tensor(like) else np.zeros((), like.dtype)
        return batch, arrays

    def _model(self) -> Model:
        factors = list(self._factors)
        alone = len(factors) == 1 and factors[0]._spans(self._size)
        masked = any(self._masks) or any(len(factor._ignored) for factor in factors)
        return Model(factors, tuple([u._literals.shape for u in self._variables]), self._masks * masked, alone)

    def _solve(self, options: Options) -> Solution:
        self._values = ()
        model, (batch, arrays) = self._model(), self._inputs()
        task = Task(model, batch, options)
        outputs = dispatch.run(task, arrays)
        self._values = outputs.marginals[: len(self._variables)]
        return Solution(task, outputs, arrays)

    def _gold_for(self, variables: Variables, values: Array) -> Gold:
        paired = isinstance(values, tuple) and variables.ndim >= 3  # a labelled tree's heads and labels
        if paired or as_setting(values, "gold").ndim == self.batch_dims + variables.ndim - 1:
            for factor in self._factors:
                if factor._labels is not None and np.array_equal(factor._given, variables._literals):
                    return factor._gold(values)._replace(literals=variables._literals.ravel())
        real = any(factor._valued for factor in self._factors)
        values = (as_constant if real else as_setting)(values, "gold")
        return dense_gold(values, variables.shape, real)._replace(literals=variables._literals.ravel())

    def _value_of(self, variables: Variables) -> Array:
        if len(self._values) != len(self._variables):
            raise AttributeError("the variables have no value until the graph is solved")
        if variables._index is not None:
            return self._values[variables._index]
        batch, xp = tuple(self._values[0].shape[: self.batch_dims]), library(self._values[0])
        rows = [
            value.reshape((*batch, v._literals.size)) for value, v in zip(self._values, self._variables, strict=True)
        ]
        flat = rows[0] if len(rows) == 1 else xp.concatenate(rows, axis=-1)
        literals = variables._literals.reshape(-1).astype(np.int64)
        if (literals < 0).any():
            flat, literals = (
                xp.concatenate([flat, 1 - flat], axis=-1),
                np.where(literals < 0, self._size + ~literals, literals),
            )
        return flat[..., literals].reshape(batch + variables.shape)


TorchFactorGraph = FactorGraph
