"""What all factors share: solving alone, joining a graph, and being stored."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from sparsemap import _format1
from sparsemap._backends import dispatch
from sparsemap._backends.dispatch import as_constant
from sparsemap._base import stored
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
)
from sparsemap._base.eager import eager
from sparsemap._base.tables import cached_if_small
from sparsemap._engine.description import Description, Extra, OracleInputs
from sparsemap._engine.forms import CompactForm
from sparsemap._engine.gold import Gold
from sparsemap._engine.layout import check_size
from sparsemap._engine.model import Model
from sparsemap._engine.options import LINEAR, checked_options
from sparsemap._engine.settings import Setting, SettingValues
from sparsemap._engine.solve import Task
from sparsemap._engine.structures import decode_best
from sparsemap.distribution import Distribution
from sparsemap.factors.k_best import k_best, k_best_sparsemax
from sparsemap.solution import Solution
from sparsemap.variables import Variables


class Factor:
    """A structure or constraint. Built on an array it solves alone; built on a graph's variables it joins the graph."""

    # A subclass's constructor checks its arguments and keeps them, by `_attach`, `_add_extra`, `_set` and the
    # attributes in `_options`. Its `describe` derives all else from those, so they are all that a pickle holds.
    _options: ClassVar[Mapping[str, str]] = {}  # For the stored name of each option, the attribute that holds it.
    _valued = False  # Whether its vertices hold other numbers than 0 and 1.

    scope: Variables | None = None  # In a graph, its variables, with shape (*slices, *item).
    _scores: Array = None  # Otherwise its scores, with shape (*batch, *item).
    _item: Shape  # The shape of one structure's parts.
    _batch: Shape  # In a graph only constructors have this, because the batch may change.
    _slices: Shape = ()
    _axis = -1  # The axis of the caller's scores that was moved to the end.
    _extras: tuple[Extra, ...] = ()
    _settings: dict[str, Setting]

    @eager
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

    @eager
    def argmax(self) -> Array:
        """The best structure, in compact form, as 64-bit integers."""
        model, arrays = self._alone()
        (factor,) = model.factors
        (choices,) = dispatch.decode(Task(model, self._batch, LINEAR, decoder=decode_best), arrays)
        return factor.to_caller(factor.form.compact(choices))

    @eager
    def topk(self, k: int) -> tuple[Array, Array]:
        """The `k` best structures, best first, as ``(..., k, *compact form)``, and their scores ``(..., k)``.

        The scores are differentiable. Where an item has fewer structures, the rest hold -1 and score ``-inf``.
        """
        check_not_boolean(k, "k")
        model, arrays = self._alone()
        choices, scores = k_best(model, self._batch, arrays, k)
        form = model.factors[0].form
        structures = form.compact(choices.clip(form.blank))
        missing = (scores == -math.inf).reshape(tuple(scores.shape) + (1,) * (structures.ndim - scores.ndim))
        return library(scores).where(missing, -1, structures), scores

    @eager
    def topk_sparsemax(self, k: int, *, temperature: float = 1.0) -> Distribution:
        """Sparsemax over the scores of the `k` best structures, which is the best distribution with that support size.

        The penalty is on the probabilities, where `solve` has it on the marginals. An item that gets fewer than
        `k` structures has the sparsemax over all of them.
        """
        check_not_boolean(k, "k")
        if not 0 < temperature < math.inf:
            raise ValueError(f"temperature must be positive and finite, not {temperature}")
        model, arrays = self._alone()
        return k_best_sparsemax(model, self._batch, arrays, k, temperature)

    @eager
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
        (factor,) = model.factors
        gold = read_gold(gold, factor.form)
        if gold.ndim >= -self._axis:  # With fewer axes, it fails the check of its shape.
            gold = factor.from_caller(gold)
        task = Task(model, self._batch, options, [Gold(gold, factor.form, (), factor.variables)])
        return dispatch.loss(task, arrays, reduction)

    def describe(self) -> Description:
        """Internal: all that the engine, graphs and plots know of this factor. Subclasses call `_description`."""
        raise NotImplementedError

    def replace_extra(self, array: Array) -> None:
        """Internal: take new values for the main extra scores, as `FactorGraph.update` asks."""
        if not self._extras:
            raise ValueError(f"{type(self).__name__} has no scores of its own")
        self._extras = (*self._extras[:-1], self._extras[-1]._replace(array=array))

    def __repr__(self) -> str:
        if self.scope is None:
            scope = f"scores of shape {tuple(move_axis(self._scores, -1, self._axis).shape)}"
        else:
            scope = f"variables of shape {self.scope.shape}"
        flags = [f"{name}={value}" for name, value in vars(self).items() if name[0] != "_" and isinstance(value, bool)]
        given = dict.fromkeys(name.split()[-1] for name in self._settings)
        return f"{type(self).__name__}({', '.join([scope, *flags, *(f'{name}=...' for name in given)])})"

    def __getstate__(self) -> stored.State:
        """The fields are:

        - `scores`, or in a graph its `store` and the factor's `literals`; the others are None;
        - `rank`, the number of their last axes that hold one structure;
        - `axis`, the axis of the caller's scores that is now their last;
        - `extras`, with the name, array and shape of each `Extra`;
        - `settings`, with the array and rank of each `Setting` by its name;
        - `options`, with each of the class's `_options` by its name.
        """
        fields = {
            "scores": self._scores,
            "store": None if self.scope is None else self.scope.store,
            "literals": None if self.scope is None else self.scope.literals,
            "rank": len(self._item),
            "axis": self._axis,
            "extras": [tuple(extra) for extra in self._extras],
            "settings": {name: tuple(setting) for name, setting in self._settings.items()},
            "options": {name: getattr(self, attribute) for name, attribute in self._options.items()},
        }
        own = (
            "scope",
            "_scores",
            "_item",
            "_batch",
            "_slices",
            "_axis",
            "_extras",
            "_settings",
            *self._options.values(),
        )
        return {**stored.other_attributes(self, own), **stored.pack(fields)}

    def __setstate__(self, state: Any) -> None:
        fields = stored.unpack(self, _format1.upgrade_factor(state, self._options))
        if fields is None:
            return
        store = fields["store"]
        self._keep_scope(fields["scores"] if store is None else Variables(store, fields["literals"]), fields["rank"])
        self._axis = fields["axis"]
        self._extras = tuple(Extra(*extra) for extra in fields["extras"])
        self._settings = {name: Setting(*setting) for name, setting in fields["settings"].items()}
        for name, attribute in self._options.items():
            setattr(self, attribute, fields["options"][name])

    # For constructors.

    def _attach(self, scope: Any, rank: int) -> Shape:
        """Keep the scores or variables, whose last `rank` axes are one structure, and return the shape of those."""
        if not isinstance(scope, Variables):
            scope = as_scores(scope, "scores")
            dispatch.refuse_tracers(scope)
        elif self._valued and (scope.literals < 0).any():
            raise ValueError(f"{type(self).__name__} takes no negated variables, since it is not limited to 0 and 1")
        if scope.ndim < rank:
            name = type(self).__name__
            raise ValueError(f"{name} needs scores with at least {rank} axes, not of shape {tuple(scope.shape)}")
        self._keep_scope(scope, rank)
        if self.scope is not None:
            self._batch = self.scope.store.batch
        check_size(math.prod(self._item))
        self._settings = {}
        return self._item

    def _keep_scope(self, scope: Any, rank: int) -> None:
        shape = tuple(scope.shape)
        self._item = shape[-rank:]
        if isinstance(scope, Variables):
            self.scope, self._slices = scope, shape[:-rank]
        else:
            self._scores, self._batch = scope, shape[:-rank]

    def _add_extra(self, name: str, array: Any, shape: Shape) -> None:
        """Keep extra scores that broadcast to (*batch, *slices, *shape)."""
        if array is not None:
            array = as_scores(array, name)
            check_shape(array, self._batch + self._slices + shape, name)
        self._extras += (Extra(name, array, self._slices + shape),)

    def _set(self, name: str, value: Any, shape: Shape = (), *, batch_first: bool = True) -> None:
        """Keep a setting that broadcasts to (*batch, *slices, *shape), or with `batch_first`, to (*batch, *shape)."""
        if value is None:
            return
        batch, kind = self._batch, name.split()[-1]
        array = as_setting(value, name) if kind in ("lengths", "mask") else as_constant(value, name)
        if kind not in ("mask", "costs"):
            check_not_boolean(array, name)
        # The number of axes decides this, and never their sizes, which can be equal by chance.
        if batch_first and batch and self._slices and array.ndim == len(batch) + len(shape):
            check_shape(array, batch + shape, f"{name}, which is per item unless it has the slices' axes too,")
            array = array[(*[slice(None)] * len(batch), *[None] * len(self._slices))]
        check_shape(array, batch + self._slices + shape, name)
        self._settings[name] = Setting(array, len(self._slices) + len(shape))

    def _set_padding(self, lengths: Any, mask: Any, n: int) -> None:
        """Keep the settings that `SettingValues.real` reads."""
        self._set("lengths", lengths)
        self._set("mask", mask, (n,))

    # For `describe`.

    def _description(
        self,
        rule: str,
        oracle_inputs: Callable[[SettingValues], OracleInputs],
        form: CompactForm | None = None,
        literals: Numbers | None = None,
        **traits: Any,
    ) -> Description:
        """The arguments are fields of `Description`.

        By default a structure is written as its parts, and the oracle's columns are the item's last axis.
        """
        variables = self._variables()
        if literals is None:
            rows = math.prod(self._item[:-1])
            literals = variables.reshape(math.prod(self._slices), rows, self._item[-1])
        literals, form = np.ascontiguousarray(literals), form or CompactForm(self._item, self._valued)
        kept = self._slices, self._axis, self._settings, self._extras
        return Description(self, variables, *kept, literals, oracle_inputs, form, rule, **traits)

    def _variables(self) -> Numbers:
        """The literals, with shape (*slices, *item)."""
        return _positions(self._item) if self.scope is None else self.scope.literals

    def _by_slice(self) -> Numbers:
        """The literals, with one axis for all slices."""
        return self._variables().reshape(math.prod(self._slices), *self._item)

    def _extra_shape(self) -> Shape:
        """The shape of the main extra scores for one slice."""
        return self._extras[-1].shape[len(self._slices) :]

    # For solving alone.

    def _alone(self) -> tuple[Model, list[Array | None]]:
        if self.scope is not None:
            raise ValueError("this factor is built on a graph's variables: add it to the graph, and solve that")
        return Model((self.describe(),), (self._item,)), [self._scores, *[extra.array for extra in self._extras]]

    def _best_marginals(self) -> Array:
        """`argmax` for factors whose best point is no list of parts."""
        return detached(self.solve(temperature=0.0).marginals)


@cached_if_small
def _positions(shape: Shape) -> Numbers:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def read_gold(gold: Any, form: CompactForm) -> Array:
    """The loss depends smoothly on real-valued gold, but has no gradient for it."""
    gold = form.gather(gold)
    return as_constant(gold, "gold") if form.valued else as_setting(gold, "gold")
