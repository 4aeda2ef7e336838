"""A lone factor or a whole graph, in the one form that the compiled core solves."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from sparsemap._base.arrays import Numbers, Shape, check_shape, flatten_batch, positions_of
from sparsemap._engine.description import Description, JoinOrder
from sparsemap._engine.layout import Layout, layout_of
from sparsemap._engine.parameters import Candidate, ParameterLayout
from sparsemap._engine.settings import Setting, SettingValues, as_mask
from sparsemap._ext.model.problem import Group, Problem


class Model:
    """Factors over arrays of variables with these `shapes`.

    A graph passes `masks`, with a mask or None for each array. A factor that is built on scores passes none.
    """

    candidates: Sequence[Candidate] = ()  # The settings that can get gradients.
    parameters: ParameterLayout | None = None  # Those that a solve tracks; see `tracking`.

    def __init__(
        self, factors: Sequence[Description], shapes: tuple[Shape, ...], masks: Sequence[Setting | None] | None = None
    ) -> None:
        self.factors, self.masks, self.in_graph = factors, masks or (), masks is not None
        self.settings: list[Setting] = []
        extras: list[Shape] = []
        for index, factor in enumerate(factors):
            if factor.parameters:
                self.candidates = [*self.candidates, *_candidates(index, factor, len(self.settings))]
            self.settings += factor.settings.values()
            for extra in factor.extras:
                extras.append(extra.shape)
        self.layout = layout_of(shapes, tuple(extras))
        self.settings += filter(None, self.masks)
        # Whether one factor covers each variable once. The core then solves it as it would outside a graph.
        self.alone = not self.in_graph or (len(factors) == 1 and _covers(factors[0], self.layout.size))

    @property
    def close_gaps(self) -> Callable[[Numbers, Numbers, float], Numbers] | None:
        """That of a lone factor's description."""
        return self.factors[0].close_gaps if self.alone else None

    @property
    def full_layout(self) -> Layout | ParameterLayout:
        return self.parameters or self.layout

    def tracking(self, settings: Collection[int], solves: int) -> Model:
        """The same model, whose solves also give what the derivatives for these settings need."""
        model = copy.copy(self)
        model.parameters = ParameterLayout(self.layout, self.candidates, settings, solves)
        return model

    def with_factor(self, factor: Description) -> Model:
        """The same graph with one more factor, which has neither settings nor extra scores."""
        return Model([*self.factors, factor], self.layout.shapes[: self.layout.n_scores], self.masks)

    def with_factors(self, factors: Sequence[Description]) -> Model:
        """The same model with other descriptions, which have the same settings and extra scores."""
        model = copy.copy(self)
        model.factors = factors
        return model

    def problem(self, batch: Shape, settings: Iterator[Numbers], oracle_only: bool) -> Problem:
        """Describe a batch to the core. `settings` yields the values of `self.settings`."""
        groups = []
        for index, factor in enumerate(self.factors):
            sizes = () if self.parameters is None else self.parameters.sizes_of(index, factor.parameters)
            groups.append(_group(factor, batch, settings, sizes))
        mask = self._mask(batch, settings) if self.in_graph else None
        if self.alone:
            return Problem(groups, [0], [oracle_only], self.layout.size, mask, True)
        use_oracle = [oracle_only and factor.is_structure for factor in self.factors]
        turns = [
            min(factor.join_order, JoinOrder.ONE_BLOCK) if by_oracle else factor.join_order
            for factor, by_oracle in zip(self.factors, use_oracle, strict=True)
        ]
        return Problem(groups, sorted(range(len(groups)), key=turns.__getitem__), use_oracle, self.layout.size, mask)

    def factor_at(self, number: int) -> tuple[int, int]:
        """The core numbers the slices of all factors in one run. This gives the index into `factors` and the slice."""
        for index, factor in enumerate(self.factors):
            if number < len(factor.literals):
                return index, number
            number -= len(factor.literals)
        raise IndexError(number)

    def _mask(self, batch: Shape, settings: Iterator[Numbers]) -> Numbers | None:
        """Which variables of each item are not padding; None if all are real."""
        ignored = [factor.ignored for factor in self.factors if factor.ignored is not None and factor.ignored.size]
        if not ignored and not any(self.masks):
            return None
        pieces = []
        for mask, shape in zip(self.masks, self.layout.shapes, strict=False):
            real = np.True_ if mask is None else as_mask(next(settings))
            check_shape(real, batch + shape, "mask")
            pieces.append(flatten_batch(np.broadcast_to(real, batch + shape), batch, bool))
        joined = np.concatenate(pieces, axis=1)
        for literals in ignored:
            joined[:, positions_of(literals)] = False
        return joined


def _covers(factor: Description, size: int) -> bool:
    """Whether it has one slice, which holds each of the variables once and none negated."""
    if len(factor.literals) != 1 or factor.variables.size != size:
        return False
    return bool((np.sort(factor.variables, axis=None) == np.arange(size, dtype=np.int32)).all())


def _candidates(index: int, factor: Description, first_setting: int) -> list[Candidate]:
    places = {name: place for place, name in enumerate(factor.settings, first_setting)}
    return [
        Candidate(index, places[parameter.name], factor.settings[parameter.name].rank, factor.slices, parameter)
        for parameter in factor.parameters
        if parameter.name in places
    ]


def _group(factor: Description, batch: Shape, settings: Iterator[Numbers], parameter_sizes: Sequence[int]) -> Group:
    values, extra_sizes = {}, []
    for name in factor.settings:
        values[name] = next(settings)
    for extra in factor.extras:
        extra_sizes.append(math.prod(extra.shape[len(factor.slices) :]))
    inputs = factor.oracle_inputs(SettingValues(batch, factor.slices, values))
    return Group(
        inputs.oracle,
        factor.literals,
        row_mask=inputs.row_mask,
        col_mask=inputs.col_mask,
        part_mask=inputs.part_mask,
        settings=inputs.settings,
        extra_sizes=extra_sizes,
        parameter_sizes=parameter_sizes,
    )
