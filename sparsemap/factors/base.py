"""What all factors share: solving alone and joining a graph."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from sparsemap import _structures
from sparsemap._backends import dispatch
from sparsemap._backends.dispatch import as_constant
from sparsemap._base.arrays import (
    Array,
    Numbers,
    Shape,
    as_scores,
    as_setting,
    check_not_boolean,
    check_shape,
    detached,
    library,
    move_axis,
    positions_of,
)
from sparsemap._engine.gold import Gold, compact_gold, dense_gold
from sparsemap._engine.layout import check_size
from sparsemap._engine.model import Model
from sparsemap._engine.options import LINEAR, checked_options
from sparsemap._engine.solve import Task
from sparsemap._ext.model.problem import Group
from sparsemap.distribution import Distribution
from sparsemap.factors.settings import Settings
from sparsemap.solution import Solution
from sparsemap.variables import Variables

if TYPE_CHECKING:
    from sparsemap.graph import FactorGraph

Result = TypeVar("Result")


class Extra(NamedTuple):
    """Unpenalised scores. `shape` is what the array broadcasts to after the batch axes; None stands for zeros."""

    name: str
    array: Array | None
    shape: Shape


class Factor(Settings):
    """A structure or constraint. Built on an array it solves alone; built on a graph's variables it joins the graph."""

    # Set by each kind of factor.
    _rule: str  # what a valid structure is, for messages
    _priority = 3  # lower numbers join the program earlier; 0 for one block, and -1 for real values
    _is_structure = False  # whether method="active-set" applies to it within a graph
    _has_map = True  # False if there is no MAP oracle
    _valued = False  # whether vertices hold other numbers than 0 and 1
    _no_choice = 0  # the compact form of a row that has no part on
    _labels: Numbers | None = None  # the compact form of each score of an item, or -1; None if compact is 0/1

    # Set on construction.
    _graph: FactorGraph | None = None
    _scores: Array = None  # (*batch, *item), when alone
    _given: Numbers  # (*slices, *item) literals, as the caller laid them out
    _literals: Numbers  # (slices, rows, cols) literals, as the oracle sees them
    _ignored: Numbers = np.empty(0, np.int32)  # positions that it was given but that stand for no part
    _extras: tuple[Extra, ...] = ()
    _axis = -1  # the axis of the caller's scores that was moved to the end

    def solve(
        self, *, temperature: float = 1.0, method: str = "auto", tol: float | None = None, max_iter: int | None = None
    ) -> Solution:
        """Maximise ``<scores, u> + <extra scores, v> - temperature / 2 * |u|^2`` over all mixtures of structures.

        `method` is "auto" for the fastest exact route, or "active-set" to use the MAP oracle only. By default
        the result is the optimum. A larger `tol` stops sooner; with `max_iter` an item may stop short, which
        warns and shows in `Solution.converged`.
        """
        model, arrays = self._alone()
        task = Task(model, self._batch, checked_options(temperature, method, tol, max_iter, 0.0))
        return Solution(task, dispatch.run(task, arrays), arrays)

    def argmax(self) -> Array:
        """The best structure, in compact form, as 64-bit integers."""
        model, arrays = self._alone()
        (choices,) = dispatch.decode(
            Task(model, self._batch, LINEAR, (), partial(_structures.decode_best, self)), arrays
        )
        return self._move_axis(self._compact(choices), back=True)

    def topk(self, k: int) -> tuple[Array, Array]:
        """The `k` best structures, best first, as ``(..., k, *compact form)``, and their scores ``(..., k)``.

        The scores are differentiable. Where an item has fewer structures, the rest hold -1 and score ``-inf``.
        """
        check_not_boolean(k, "k")
        choices, scores = _structures.k_best(self, k)
        structures = self._compact(choices.clip(self._no_choice))
        missing = (scores == -math.inf).reshape(tuple(scores.shape) + (1,) * (structures.ndim - scores.ndim))
        return library(scores).where(missing, -1, structures), scores

    def topk_sparsemax(self, k: int, *, temperature: float = 1.0) -> Distribution:
        """Sparsemax over the scores of the `k` best structures, which is the best distribution with that support size.

        The penalty is on the probabilities, where `solve` has it on the marginals. An item that gets fewer than
        `k` structures has the sparsemax over all of them.
        """
        check_not_boolean(k, "k")
        if not 0 < temperature < math.inf:
            raise ValueError(f"temperature must be positive and finite, not {temperature}")
        return _structures.k_best_sparsemax(self, k, temperature)

    def loss(
        self,
        gold: Any,
        *,
        margin: float = 0.0,
        temperature: float = 1.0,
        reduction: str = "mean",
        method: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> Array:
        """The Fenchel-Young loss: the best objective value, less that of `gold` (in compact form).

        `margin` is added to the score of each part that gold lacks. At temperature 0 this is the structured SVM,
        or without a margin the perceptron. `reduction` is "mean", "sum" or "none", over the batch items.
        """
        model, arrays = self._alone()
        options = checked_options(temperature, method, tol, max_iter, margin)
        return dispatch.loss(Task(model, self._batch, options, [self._gold(gold)]), arrays, reduction)

    def __repr__(self) -> str:
        if self._graph is None:
            scope = f"scores of shape {tuple(self._move_axis(self._scores, back=True).shape)}"
        else:
            scope = f"variables of shape {self._given.shape}"
        flags = [f"{name}={value}" for name, value in vars(self).items() if name[0] != "_" and isinstance(value, bool)]
        given = dict.fromkeys(name.split()[-1] for name in self._settings)
        return f"{type(self).__name__}({', '.join([scope, *flags, *(f'{name}=...' for name in given)])})"

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        """Describe the factor to the core, given the values of its settings."""
        raise NotImplementedError

    def _compact(self, choices: Array) -> Array:
        """The compact form, from each row's entry of `_labels`."""
        return choices

    def _best_marginals(self) -> Array:
        """`argmax` for factors whose best point is no list of parts."""
        return detached(self.solve(temperature=0.0).marginals)

    def _gold_fault(self, codes: Numbers, rows: list[int]) -> str:
        """Why the core rejected this encoded gold, which holds the real `rows` of one slice of `_literals`."""
        return f"it must hold 0 and 1 such that {self._rule}"

    def _attach(self, scope: Any, rank: int) -> Shape:
        """Take the scores or variables, whose last `rank` axes are one structure. Returns the shape of those."""
        self._settings = {}
        in_graph = isinstance(scope, Variables)
        if not in_graph:
            scope = self._scores = as_scores(scope, "scores")
            dispatch.refuse_tracers(scope)
        shape = tuple(scope.shape)
        if len(shape) < rank:
            raise ValueError(f"{type(self).__name__} needs scores with at least {rank} axes, not of shape {shape}")
        item = shape[-rank:]
        if in_graph:
            self._join_graph(scope, shape[:-rank], item)
        else:
            self._batch = shape[:-rank]
            self._given, self._literals = _positions(item)
        return item

    def _join_graph(self, scope: Variables, slices: Shape, item: Shape) -> None:
        if self._valued and (scope._literals < 0).any():
            raise ValueError(f"{type(self).__name__} takes no negated variables, since it is not limited to 0 and 1")
        self._graph, self._batch, self._slices, self._given = scope._graph, scope._graph._batch, slices, scope._literals
        self._literals = np.ascontiguousarray(self._given).reshape(math.prod(slices), math.prod(item[:-1]), item[-1])

    def _add_extra(self, name: str, array: Any, shape: Shape) -> None:
        if array is not None:
            array = as_scores(array, name)
            check_shape(array, self._batch + self._slices + shape, name)
        self._extras += (Extra(name, array, self._slices + shape),)

    def _ignore(self, literals: Numbers) -> None:
        self._ignored = positions_of(literals).ravel()

    def _replace_extra(self, array: Array) -> None:
        if not self._extras:
            raise ValueError(f"{type(self).__name__} has no scores of its own")
        self._extras = (*self._extras[:-1], self._extras[-1]._replace(array=array))

    def _alone(self) -> tuple[Model, list[Array | None]]:
        if self._graph is not None:
            raise ValueError("this factor is built on a graph's variables: add it to the graph, and solve that")
        model = Model((self,), (self._given.shape,), (), True)
        arrays = [self._scores]
        for extra in self._extras:
            arrays.append(extra.array)
        return model, arrays

    def _spans(self, size: int) -> bool:
        """Whether this is one factor, over each of a graph's variables once."""
        if len(self._literals) != 1 or self._given.size != size:
            return False
        in_order = _positions((size,))[0].tobytes()
        return self._given.tobytes() == in_order or np.sort(self._given, axis=None).tobytes() == in_order

    def _move_axis(self, array: Array, back: bool = False) -> Array:
        if self._axis == -1:
            return array
        return move_axis(array, *((-1, self._axis) if back else (self._axis, -1)))

    def _gold(self, gold: Any) -> Gold:
        gold, labels = (as_constant if self._valued else as_setting)(gold, "gold"), self._labels
        if labels is None:
            gold = self._move_axis(gold) if gold.ndim >= -self._axis else gold
            return dense_gold(gold, self._given.shape, self._valued)
        return compact_gold(gold, self._slices, labels, self._no_choice < 0)


def cached_if_small(make: Callable[..., Result]) -> Callable[..., Result]:
    """For tables that depend only on an item's shape, which is the first argument. They must never be changed."""
    cached = lru_cache(maxsize=128)(make)
    return lambda *key: (cached if math.prod(key[0]) <= 2**14 else make)(*key)


@cached_if_small
def column_labels(shape: Shape) -> Numbers:
    return np.tile(np.arange(shape[1], dtype=np.int32), (shape[0], 1))


@cached_if_small
def _positions(shape: Shape) -> tuple[Numbers, Numbers]:
    """The `_given` and `_literals` of a lone factor."""
    check_size(math.prod(shape))
    positions = np.arange(math.prod(shape), dtype=np.int32)
    return positions.reshape(shape), positions.reshape(1, math.prod(shape[:-1]), shape[-1])
