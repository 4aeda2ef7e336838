"""From a loss for each row to what the caller asked for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsemap._backends.dispatch import check_reduction, to_numpy
from sparsemap._base.arrays import Array, cast, detached
from sparsemap.mappings._rows import Rows


class LossRows(Rows):
    def __init__(self, x: Any, dim: int, mask: Any, reduction: str) -> None:
        check_reduction(reduction)
        Rows.__init__(self, x, dim, mask)
        self.reduction = reduction
        self.bad_rows: Array = None

    def check_target(self, target: Array, least: float, rule: str) -> None:
        """Wherever the mask lets it count, the aligned target must be at least `least`, and so not NaN.

        Where the host cannot wait for the answer, a bad row's loss and gradient become NaN.
        """
        can_read = self.can_read(target)
        if can_read and (0 in target.shape or to_numpy(target).min() >= least):
            return
        bad = ~(target >= least) if self.mask is None else ~(target >= least) & self.mask
        if not can_read:
            self.bad_rows = bad.any(-1)[..., None]
        elif bad.any():
            index = np.argwhere(to_numpy(self.arrange(bad)))[0].tolist()
            raise ValueError(f"target{index} is {float(self.arrange(detached(target))[tuple(index)]):g}, but {rule}")

    def reduce(self, losses: Array, counted: Array = None) -> Array:
        """The losses have a last axis of length 1. The mean is over the counted rows, and 0 if there are none."""
        if self.bad_rows is not None:
            losses = losses * self.xp.where(self.bad_rows, math.nan, self.xp.ones_like(losses))
        if self.reduction == "none":
            return self.typed(losses.squeeze(-1))
        if self.reduction == "sum" or 0 in losses.shape:
            return self.typed(losses.sum())
        return self.typed(losses.mean() if counted is None else losses.sum() / counted.sum().clip(min=1))

    def typed(self, losses: Array) -> Array:
        """Like the caller's scores, except that a loss of half-precision scores stays in float32."""
        if self.xp is np:
            losses = losses[()]  # NumPy's own reductions give a scalar, not an array without axes.
        return losses if self.dtype.itemsize < 4 else cast(losses, self.dtype)
