"""A lone factor or a whole graph, in the one form that the core solves."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, check_shape, flatten_batch
from sparsemap._engine.layout import layout_of
from sparsemap._ext.model.problem import Group, Problem

if TYPE_CHECKING:
    from sparsemap.factors.base import Factor


class Setting(NamedTuple):
    """An input without a gradient, such as lengths or gold.

    Its values are read only inside the bridge, where ``torch.func`` has unwrapped them.
    """

    array: Array
    rank: int  # its number of axes after the batch axes, once broadcast


class Model:
    __slots__ = ("alone", "factors", "layout", "masks", "settings")

    def __init__(
        self, factors: Sequence[Factor], scores: tuple[Shape, ...], masks: Sequence[Setting | None], alone: bool
    ) -> None:
        self.factors, self.masks, self.alone = factors, masks, alone
        extras: list[Shape] = []
        self.settings: list[Setting] = []
        for factor in factors:
            if factor._settings:
                self.settings += factor._settings.values()
            if factor._extras:
                extras += [extra.shape for extra in factor._extras]
        if masks:
            self.settings += filter(None, masks)
        self.layout = layout_of(scores, tuple(extras))

    def problem(self, batch: Shape, values: Iterator[Numbers], oracle_only: bool, *more: Group) -> Problem:
        """Describe the batch to the core. `values` yields the settings, as NumPy arrays."""
        groups = []
        for factor in self.factors:
            # zip stops at the factor's last name, so it takes no value of the next factor's.
            groups.append(
                factor._group(batch, dict(zip(factor._settings, values, strict=False)) if factor._settings else {})
            )
        mask = self._mask(batch, values) if self.masks else None
        if self.alone and not more:
            return Problem(groups, (0,), (oracle_only,), self.layout.size, mask, True)
        use_oracle = [oracle_only and factor._is_structure for factor in self.factors]
        # Whoever asks first gets the variables as a block, so factors that need one go first.
        priorities = [
            min(f._priority, 0) if only else f._priority for f, only in zip(self.factors, use_oracle, strict=True)
        ]
        order = sorted(range(len(groups) + len(more)), key=[*priorities, math.inf].__getitem__)
        return Problem([*groups, *more], order, use_oracle + [False] * len(more), self.layout.size, mask)

    def with_factor(self, factor: Factor) -> Model:
        """A graph without factors has this one implicitly."""
        return self if self.factors else Model((factor,), self.layout.shapes, self.masks, True)

    def _mask(self, batch: Shape, values: Iterator[Numbers]) -> Numbers:
        pieces = []
        for mask, shape in zip(self.masks, self.layout.shapes, strict=False):
            real = np.True_ if mask is None else as_mask(next(values))
            check_shape(real, batch + shape, "mask")
            pieces.append(flatten_batch(np.broadcast_to(real, batch + shape), batch, bool))
        joined = np.concatenate(pieces, axis=1)
        for factor in self.factors:
            joined[:, factor._ignored] = False
        return joined

    def factor_at(self, number: int) -> tuple[int, int]:
        """For one of the core's factor numbers, the index into `factors` and the slice."""
        for index, factor in enumerate(self.factors):
            if number < len(factor._literals):
                return index, number
            number -= len(factor._literals)
        raise IndexError(number)


def as_mask(mask: Numbers) -> Numbers:
    if mask.dtype != bool and not ((mask == 0) | (mask == 1)).all():
        raise ValueError("mask must be boolean, with True for real positions and False for padding")
    return mask.astype(bool, copy=False)
