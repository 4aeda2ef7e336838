"""Factors over a matrix whose rows and columns are padded separately."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._engine.settings import SettingValues
from sparsemap.factors.base import Factor

SIDES = ("row ", "column ")  # The prefixes of its settings.


class GridFactor(Factor):
    def _set_sides(self, shape: Shape, lengths: Any, mask: Any) -> None:
        for name, pair in (("lengths", lengths), ("mask", mask)):
            if pair is None:
                continue
            per_item = isinstance(pair, list) and bool(self._batch) and all(map(np.isscalar, pair))
            if per_item or not (isinstance(pair, (tuple, list)) and len(pair) == 2):
                raise ValueError(
                    f"{type(self).__name__}'s {name} must be a tuple of two: one for the rows and one for the columns"
                )
            for side, value, size in zip(SIDES, pair, shape, strict=True):
                self._set(side + name, value, (size,) if name == "mask" else ())

    def _real_sides(self, settings: SettingValues) -> tuple[Numbers | None, Numbers | None]:
        return settings.real(self._item[0], "row "), settings.real(self._item[1], "column ")
