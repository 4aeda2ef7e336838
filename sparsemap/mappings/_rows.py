"""From a caller's arguments to rows along the last axis, in single or double precision, and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from sparsemap._backends.dispatch import backend_of
from sparsemap._backends.rows import Mapping
from sparsemap._base.arrays import (
    Array,
    as_numpy,
    as_scores,
    cast,
    check_shape,
    detached,
    expand,
    is_tensor,
    library,
    move_axis,
)
from sparsemap._base.precision import widest_type
from sparsemap.mappings._numbers import integer


def in_working_precision(array: Array) -> Array:
    xp = library(array)
    return cast(array, xp.float32 if array.dtype.itemsize <= 4 else xp.float64)


class Rows:
    """Scores with `dim` moved last, and their mask."""

    def __init__(self, x: Any, dim: int, mask: Any) -> None:
        x = as_scores(x, "scores")
        self.backend = backend_of(x)
        self.xp = library(x)
        self.dtype, self.shape, self.rank = x.dtype, tuple(x.shape), x.ndim or 1
        self.dim = integer(dim, "dim")
        if not -self.rank <= self.dim < self.rank:
            raise ValueError(f"dim {dim} is out of range for scores of shape {self.shape}")
        self.moved = self.dim not in (-1, self.rank - 1)
        self.scores = self.align(in_working_precision(x))
        self.mask = None
        if mask is not None:
            self.mask = self.companion(mask, "mask")
            if self.mask.dtype != (np.bool_ if self.xp is np else self.xp.bool):
                raise ValueError(f"mask must be boolean, true where a score counts, not {self.mask.dtype}")

    def align(self, array: Array) -> Array:
        """Lay out an array that broadcasts against the caller's scores as the rows are laid out."""
        if array.ndim < self.rank:
            array = array[(None,) * (self.rank - array.ndim)]
        return move_axis(array, self.dim, -1) if self.moved else array

    def adopt(self, value: Any, name: str) -> Array:
        """The value in the scores' library, and on their device."""
        if not is_tensor(value):
            value = as_numpy(value, name)
            if value.dtype.kind not in "fiub":
                raise ValueError(f"{name} must hold real numbers, not {value.dtype}")
            if self.xp is np:
                return value
            value = self.xp.from_numpy(value.copy())
        elif self.xp is np:
            raise ValueError(f"{name} is a tensor, so the scores must be one too")
        if value.device == self.scores.device:
            return value
        return value.to(self.scores.device, widest_type(self.scores) if value.dtype == self.xp.float64 else value.dtype)

    def companion(self, value: Any, name: str) -> Array:
        array = self.adopt(value, name)
        check_shape(array, self.shape, name)
        return self.align(array)

    def can_read(self, *others: Array) -> bool:
        """Whether code may branch on values. It may not on a device, nor under a tracer or a transform."""
        return self.backend.can_read(self.scores, self.mask, *others)

    def visible(self) -> Array:
        """An array that broadcasts to the scores, and is false where they are masked or -inf.

        It may be None if all are visible, which spares the caller a slow selection.
        """
        if self.can_read() and 0 not in self.shape and detached(self.scores).min() > -math.inf:
            return self.mask
        finite = self.scores != -math.inf
        return finite if self.mask is None else finite & self.mask

    def count(self, visible: Array) -> Array:
        """How many scores of each row are visible, but at least 1."""
        if visible is None:
            return max(self.scores.shape[-1], 1)
        visible = expand(visible, (*visible.shape[:-1], self.scores.shape[-1]))
        return cast(visible, self.scores.dtype).sum(-1)[..., None].clip(min=1)

    def zero_unless(self, visible: Array, array: Array) -> Array:
        return array if visible is None else self.xp.where(visible, array, 0)

    def quietly(self) -> AbstractContextManager[Any]:
        """NumPy would warn of the NaN and overflow that rows are allowed to hold."""
        return np.errstate(invalid="ignore", over="ignore") if self.xp is np else nullcontext()

    def solve(self, mapping: Mapping, settings: Sequence[float], first: Array = None, second: Array = None) -> Array:
        """All the mapping's results. Its parameters must be laid out like the rows."""
        return self.backend.map_rows(mapping.name, settings, self.scores, self.mask, first, second)

    def arrange(self, array: Array) -> Array:
        """The reverse of `align`, for an array shaped like the rows."""
        if self.moved:
            array = move_axis(array, -1, self.dim)
            return array if self.xp is np else array.contiguous()
        return array if self.shape else array.reshape(())

    def map(self, mapping: Mapping, settings: Sequence[float], first: Array = None, second: Array = None) -> Array:
        """The probabilities, laid out and typed like the caller's scores."""
        return self.arrange(cast(self.solve(mapping, settings, first, second)[0], self.dtype))
