"""A factor's inputs that have no gradient, such as lengths, masks and budgets."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsemap._backends.dispatch import as_constant
from sparsemap._base.arrays import (
    Numbers,
    Shape,
    as_setting,
    check_not_boolean,
    check_shape,
    expand,
    item_name,
)
from sparsemap._engine.model import Setting, as_mask
from sparsemap._ext.model.problem import first_invalid_count, mask_lengths


class Settings:
    """A constructor keeps each with `_set`. Their values come back to `Factor._group`, which reads them here."""

    _batch: Shape = ()
    _slices: Shape = ()  # in a graph, the leading axes along which this stands for several factors
    _settings: dict[str, Setting]

    def _set(self, name: str, value: Any, trailing: Shape = (), *, batch_first: bool = True) -> None:
        """Keep a setting that broadcasts to (*batch, *slices, *trailing), or is (*batch, *trailing)."""
        if value is None:
            return
        batch, kind = self._batch, name.split()[-1]
        array = as_setting(value, name) if kind in ("lengths", "mask") else as_constant(value, name)
        if kind not in ("mask", "costs"):
            check_not_boolean(array, name)
        # Decided by the number of axes, never by their sizes, which can be equal by chance.
        if batch_first and batch and self._slices and array.ndim == len(batch) + len(trailing):
            check_shape(array, batch + trailing, f"{name}, which is per item unless it has the slices' axes too,")
            array = array[(*[slice(None)] * len(batch), *[None] * len(self._slices))]
        check_shape(array, batch + self._slices + trailing, name)
        self._settings[name] = Setting(array, len(self._slices) + len(trailing))

    def _set_padding(self, lengths: Any, mask: Any, n: int) -> None:
        if lengths is not None:
            self._set("lengths", lengths)
        if mask is not None:
            self._set("mask", mask, (n,))

    def _per_factor(self, array: Numbers, batch: Shape, trailing: Shape, dtype: Any) -> Numbers:
        """A setting as (items, slices, trailing), with axes of length 1 where it is the same throughout."""
        shape, counts = batch + self._slices + trailing, (math.prod(batch), math.prod(self._slices))
        if array.shape != shape:
            check_shape(array, shape, "a setting such as lengths, mask or budget")
            if array.ndim <= len(trailing):
                shape, counts = trailing, (1, 1)
            array = expand(array, shape)
        return np.ascontiguousarray(array, dtype).reshape(*counts, math.prod(trailing))

    def _whole_numbers(self, array: Numbers, batch: Shape, name: str, most: float = math.inf) -> Numbers:
        if array.dtype.kind not in "fiu":
            raise ValueError(f"{name} must be whole numbers, not {array.dtype}")
        values = self._per_factor(array, batch, (), np.float64)
        invalid = first_invalid_count(values, most)
        if invalid >= 0:
            allowed = f"from 0 to {most}" if most < math.inf else "from 0 up"
            where = item_name(invalid // values.shape[1], batch) if array.ndim else ""
            raise ValueError(f"{where}{name} must be whole numbers {allowed}, not {values.flat[invalid]:g}")
        return values

    def _real(self, batch: Shape, n: int, settings: dict[str, Numbers], side: str = "") -> Numbers | None:
        """Which of n positions are not padding, as (items, slices, n)."""
        lengths, mask = settings.get(side + "lengths"), settings.get(side + "mask")
        real = None if mask is None else self._per_factor(as_mask(mask), batch, (n,), bool)
        if lengths is not None:
            lengths = self._whole_numbers(lengths, batch, "lengths", n)
            within = np.empty((*lengths.shape[:2], n), bool)
            mask_lengths(lengths, within)
            real = within if real is None else real & within
        return real
