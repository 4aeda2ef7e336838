"""Settings: the inputs that are not scores, such as lengths, masks, budgets and gold."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, check_shape, expand, item_name
from sparsemap._ext.model.problem import first_invalid_count, mask_lengths


class Setting(NamedTuple):
    """A setting as the caller gave it. Only a backend reads its values, once ``torch.func`` has unwrapped them."""

    array: Array
    rank: int  # How many axes follow the batch axes, once it is broadcast.
    given: Shape | None = None  # The caller's shape, if axes have been added or moved.


class SettingValues:
    """The values of one factor's settings in one batch.

    Each method checks a setting and gives it as (items, slices, entries). If it is the same for all items and slices,
    the first two axes may have length 1.
    """

    def __init__(self, batch: Shape, slices: Shape, arrays: Mapping[str, Numbers]) -> None:
        self.batch, self._slices, self._arrays = batch, slices, arrays

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def numbers(self, name: str, shape: Shape = ()) -> Numbers:
        """`shape` is that of the setting for one slice of one item."""
        return self._spread(self._arrays[name], shape, np.float64)

    def indices(self, name: str, shape: Shape) -> Numbers:
        return self._spread(self._arrays[name], shape, np.int32)

    def compact_numbers(self, name: str, shape: Shape) -> Numbers:
        """As `numbers`, but with one entry for each slice if the setting is the same along all of that shape."""
        array = self._arrays[name]
        leading = array.shape[: max(array.ndim - len(shape), 0)]
        if array.size == math.prod(leading):
            return self._spread(array.reshape(leading), (), np.float64)
        return self.numbers(name, shape)

    def counts(self, name: str, most: float = math.inf) -> Numbers:
        """One whole number for each slice, as float64."""
        array, noun = self._arrays[name], name.split()[-1]
        if array.dtype.kind not in "fiu":
            raise ValueError(f"{noun} must be whole numbers, not {array.dtype}")
        values = self._spread(array, (), np.float64)
        invalid = first_invalid_count(values, most)
        if invalid >= 0:
            allowed = f"from 0 to {most}" if most < math.inf else "from 0 up"
            where = item_name(invalid // values.shape[1], self.batch) if array.ndim else ""
            raise ValueError(f"{where}{noun} must be whole numbers {allowed}, not {values.flat[invalid]:g}")
        return values

    def mask(self, name: str, shape: Shape) -> Numbers:
        return self._spread(as_mask(self._arrays[name]), shape, bool)

    def real(self, n: int, prefix: str = "") -> Numbers | None:
        """Which of n positions are not padding, by the settings `prefix` + "lengths" and `prefix` + "mask".

        None means that neither is set.
        """
        real = self.mask(prefix + "mask", (n,)) if prefix + "mask" in self._arrays else None
        if prefix + "lengths" in self._arrays:
            lengths = self.counts(prefix + "lengths", n)
            within = np.empty((*lengths.shape[:2], n), bool)
            mask_lengths(lengths, within)
            real = within if real is None else real & within
        return real

    def _spread(self, array: Numbers, shape: Shape, dtype: Any) -> Numbers:
        whole, counts = self.batch + self._slices + shape, (math.prod(self.batch), math.prod(self._slices))
        if array.shape != whole:
            check_shape(array, whole, "a setting such as lengths, mask or budget")
            if array.ndim <= len(shape):
                whole, counts = shape, (1, 1)
            array = expand(array, whole)
        return np.ascontiguousarray(array, dtype).reshape(*counts, math.prod(shape))


def as_mask(mask: Numbers) -> Numbers:
    if mask.dtype != bool and not ((mask == 0) | (mask == 1)).all():
        raise ValueError("mask must be boolean, with True for real positions and False for padding")
    return mask.astype(bool, copy=False)
