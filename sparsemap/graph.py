"""Factor graphs: LP-SparseMAP over factors that share variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sparsemap import _format1
from sparsemap._backends import dispatch
from sparsemap._base import stored
from sparsemap._base.arrays import (
    Array,
    Shape,
    as_scores,
    as_setting,
    check_not_boolean,
    like,
    positions_of,
)
from sparsemap._base.eager import eager
from sparsemap._engine.forms import CompactForm
from sparsemap._engine.gold import Piece, Role
from sparsemap._engine.model import Model
from sparsemap._engine.options import LINEAR, Options, checked_options
from sparsemap._engine.readers import find_nearest, find_valid
from sparsemap._engine.solve import Task
from sparsemap._store import VariableStore
from sparsemap.factors.arguments import gold_piece, is_array, model_of, parts_piece
from sparsemap.factors.base import Factor
from sparsemap.factors.logic import BitVector, clamp
from sparsemap.solution import Solution
from sparsemap.variables import Variables

AnyFactor = TypeVar("AnyFactor", bound=Factor)


class FactorGraph:
    """Maximises ``<scores, u> + <extra scores, v> - temperature / 2 * |u|^2`` with u in every factor's polytope.

    Each variable is penalised once, and one that no factor touches lies in [0, 1]. The first `batch_dims` axes
    of all scores are batch axes; variables are indexed without them.
    """

    @eager
    def __init__(self, batch_dims: int = 0) -> None:
        check_not_boolean(batch_dims, "batch_dims")
        if not isinstance(batch_dims, (int, np.integer)) or batch_dims < 0:
            raise ValueError(f"batch_dims must be a whole number, not {batch_dims}")
        self._store = VariableStore(batch_dims)
        self._factors: list[Factor] = []

    @property
    def batch_dims(self) -> int:
        return self._store.batch_dims

    @eager
    def variable_from(self, scores: Any, mask: Any = None) -> Variables:
        """New variables with these scores. Where `mask` is False they are padding, and off for all factors."""
        scores = as_scores(scores, "scores")
        dispatch.refuse_tracers(scores)
        if scores.ndim < self.batch_dims:
            raise ValueError(f"scores of shape {tuple(scores.shape)} lack the graph's {self.batch_dims} batch axes")
        variables = self.variable(tuple(scores.shape[self.batch_dims :]), mask)
        self._store.scores[-1] = scores
        return variables

    @eager
    def variable(self, shape: int | Sequence[int] = (), mask: Any = None) -> Variables:
        """New variables with scores of zero. The shape leaves out the batch axes."""
        shape = tuple(shape) if isinstance(shape, (tuple, Sequence)) else (shape,)
        for size in shape:
            check_not_boolean(size, "shape")
        literals = self._store.add(shape, None if mask is None else as_setting(mask, "mask"))
        return Variables(self._store, literals, len(self._store.shapes) - 1)

    @eager
    def add(self, factor: AnyFactor) -> AnyFactor:
        """Add a factor that was built on this graph's variables, and return it."""
        if not isinstance(factor, Factor):
            raise TypeError(f"add() takes a sparsemap.Factor, not a {type(factor)}")
        if not self._owns(factor.scope):
            raise ValueError("add() takes a factor that was built on this graph's variables")
        self._factors.append(factor)
        return factor

    @eager
    def update(self, target: Variables | Factor, scores: Any, mask: Any = None) -> None:
        """Give new scores to variables (and a new mask, if one is passed), or new weights to a factor.

        The next solve uses them; the graph stays as it is, and the batch size may change.
        """
        if not self._owns(target.scope if isinstance(target, Factor) else target):
            raise ValueError("update() takes variables or a factor of this graph")
        scores = as_scores(scores, "scores")
        if isinstance(target, Factor):
            target.replace_extra(scores)
            return
        if target.number is None:
            raise ValueError("update() takes the array that variable_from() or variable() returned, not a slice")
        if scores.ndim != self.batch_dims + target.ndim or scores.shape[self.batch_dims :] != target.shape:
            raise ValueError(
                f"scores need {self.batch_dims} batch axes and then the shape {target.shape}, not {tuple(scores.shape)}"
            )
        self._store.scores[target.number] = scores
        if mask is not None:
            self._store.masks[target.number] = as_setting(mask, "mask")

    @eager
    def solve(
        self, *, temperature: float = 1.0, method: str = "auto", tol: float | None = None, max_iter: int | None = None
    ) -> Solution:
        """Find the optimum, and set the `value` of all variables.

        `max_iter` limits the Newton steps that bring factors to agree, so a graph with one factor ignores it.
        """
        options = checked_options(temperature, method, tol, max_iter, 0.0)
        return self._solve(options if len(self._factors) > 1 or max_iter is None else options._replace(max_iter=None))

    @eager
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

    @eager
    def loss(
        self,
        gold: Mapping[Variables, Any] | None = None,
        *,
        allowed: Mapping[Variables, Any] | None = None,
        margin: float | Mapping[Variables, Any] = 0.0,
        temperature: float = 1.0,
        reduction: str = "mean",
        method: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> Array:
        """The LP-SparseMAP loss; see `Factor.loss`.

        `gold` has 0/1 arrays shaped like the variables' `value`, or for the variables of a tree, matching or sequence,
        that factor's compact form. -100 is unknown. `allowed` has boolean arrays, and the two cover every variable.
        `margin` is a number, or a dict of numbers or arrays; variables that it leaves out have none.
        """
        model, batch, arrays = self._prepare()
        pieces = self._annotation(model, gold, allowed)
        if isinstance(margin, Mapping) or is_array(margin):
            margins = self._entries(margin, "a margin that is not one number", "margins")
            if any((variables.literals < 0).any() for variables, _ in margins):
                raise ValueError("margin takes no negated variables: it is added to a variable that gold has off")
            pieces += [parts_piece(values, variables.literals, Role.MARGIN) for variables, values in margins]
            margin = 0.0
        options = checked_options(temperature, method, tol, max_iter, margin)
        return dispatch.loss(Task(model, batch, options, pieces), arrays, reduction)

    @eager
    def is_valid(
        self, gold: Mapping[Variables, Any] | None = None, *, allowed: Mapping[Variables, Any] | None = None
    ) -> Array:
        """For each item, whether `loss` accepts its gold.

        Full gold must satisfy every factor. For partial gold it is enough that some marginals do, and agree with it.
        """
        model, batch, arrays = self._prepare()
        pieces = self._annotation(model, gold, allowed)
        return dispatch.decode(Task(model, batch, LINEAR, pieces, reader=find_valid), arrays)[0]

    @eager
    def nearest(self, gold: Mapping[Variables, Any]) -> dict[Variables, Array]:
        """The assignment that satisfies every factor and shares most parts with `gold`, with its keys and forms.

        This is a search, as in ``solve_map(exact=True)``. See `Factor.nearest`.
        """
        model, batch, arrays = self._prepare()
        reader = partial(find_nearest, None if model.alone and model.factors[0].has_map else clamp)
        found = dispatch.decode(Task(model, batch, LINEAR, self._annotation(model, gold, None), reader=reader), arrays)
        first = next(array for array in arrays if array is not None)
        return {variables: like(first, values) for variables, values in zip(gold, found, strict=True)}

    @eager
    def to_networkx(self, names: Any = None, *, item: int | tuple[int, ...] | None = None) -> Any:
        """A bipartite networkx graph of the variables and factors, with one item's values once solved.

        `names` has, for each variable array, a name or labels in the array's shape.
        """
        from sparsemap._networkx import factor_graph  # networkx is optional.

        return factor_graph(self._store, [factor.describe() for factor in self._factors], names, item)

    def __getstate__(self) -> stored.State:
        """The fields are the `store` of its variables, and the list of its `factors`."""
        fields = {"store": self._store, "factors": self._factors}
        return {**stored.other_attributes(self, ("_store", "_factors")), **stored.pack(fields)}

    def __setstate__(self, state: stored.State) -> None:
        fields = stored.unpack(self, _format1.upgrade_graph(self, state))
        if fields is not None:
            self._store, self._factors = fields["store"], fields["factors"]

    def __repr__(self) -> str:
        return f"FactorGraph({self._store.size} variables, {len(self._factors)} factors, batch_dims={self.batch_dims})"

    def _owns(self, variables: object) -> bool:
        return isinstance(variables, Variables) and variables.store is self._store

    def _prepare(self) -> tuple[Model, Shape, list[Array | None]]:
        """The model, the batch shape, and the arrays of scores and extra scores."""
        if not self._store.shapes:
            raise ValueError("the graph has no variables")
        return model_of(self._store, [factor.describe() for factor in self._factors])

    def _solve(self, options: Options) -> Solution:
        self._store.values = ()
        model, batch, arrays = self._prepare()
        task = Task(model, batch, options, clamp=clamp)
        outputs = dispatch.run(task, arrays)
        self._store.values = outputs.marginals[: model.layout.n_scores]
        free = None if self._factors else BitVector(np.empty(model.layout.size)).describe()
        return Solution(task, outputs, arrays, free)

    def _entries(self, given: Any, name: str, content: str) -> list[tuple[Variables, Any]]:
        if not isinstance(given, Mapping) or not all(map(self._owns, given)):
            raise ValueError(f"{name} must be a dict from this graph's variables to their {content}")
        return list(given.items())

    def _annotation(self, model: Model, gold: Any, allowed: Any) -> list[Piece]:
        pieces = []
        if gold is not None or allowed is None:
            pieces += [self._gold_for(model, *entry) for entry in self._entries(gold, "gold", "gold values")]
        if allowed is not None:
            masks = self._entries(allowed, "allowed", "boolean arrays")
            pieces += [parts_piece(mask, variables.literals, Role.ALLOWED) for variables, mask in masks]
        covered = np.zeros(self._store.size, bool)
        for piece in pieces:
            covered[positions_of(piece.literals)] = True
        if not covered.all():
            raise ValueError(
                f"gold must cover every variable, but {np.sum(~covered)} of {len(covered)} have none; "
                "mark those that are unknown with -100"
            )
        return pieces

    def _gold_for(self, model: Model, variables: Variables, values: Any) -> Piece:
        """In the compact form of a factor over just these variables, if it is that, and otherwise as parts."""
        literals = variables.literals
        for factor in model.factors:
            form = factor.form
            if np.array_equal(factor.variables, literals) and form.recognises(values, self.batch_dims + literals.ndim):
                return gold_piece(values, form, factor.slices, literals)
        form = CompactForm(literals.shape, any(factor.form.valued for factor in model.factors))
        return gold_piece(values, form, (), literals)


def count_variables(graph: FactorGraph) -> int:
    return graph._store.size


TorchFactorGraph = FactorGraph
