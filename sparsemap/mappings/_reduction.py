"""From a loss for each row to what the caller asked for."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._arrays import Array, cast
from sparsemap._dispatch import check_reduction
from sparsemap._threads import thread_count
from sparsemap.mappings import _kernels
from sparsemap.mappings._rows import Rows, torch_bridge


class LossRows(Rows):
    def __init__(self, x: Any, dim: int, mask: Any, reduction: str) -> None:
        check_reduction(reduction)
        Rows.__init__(self, x, dim, mask)
        self.reduction = reduction

    def reduce(self, losses: Array, counted: Array = None) -> Array:
        """The losses have a last axis of length 1. The mean is over the counted rows, and 0 if there are none."""
        if self.reduction == "none":
            return self._typed(losses.sum(-1))
        if self.reduction == "sum" or 0 in losses.shape:
            return self._typed(losses.sum())
        return self._typed(losses.mean() if counted is None else losses.sum() / counted.sum().clip(min=1))

    def total_loss(self, alpha: float, ignored: int, gold: Array) -> Array:
        """The sum or mean, straight from `_kernels.total_loss`. The scores must be at hand."""
        arguments = alpha, ignored, self.reduction == "mean", self.scores, self.mask, gold
        if self.xp is np:
            return self._typed(_kernels.total_loss(*arguments, thread_count())[1][()])
        return self._typed(torch_bridge().total_loss(*arguments)[1])

    def _typed(self, losses: Array) -> Array:
        """Like the caller's scores, except that autocast keeps losses wide."""
        if losses.dtype == self.dtype or (self.xp is not np and self.xp._C._is_any_autocast_enabled()):
            return losses
        return cast(losses, self.dtype)
