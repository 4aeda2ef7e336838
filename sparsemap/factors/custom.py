"""Structures that the user defines by a MAP oracle."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, as_scores, check_not_boolean
from sparsemap._callback import Callback
from sparsemap._engine.model import as_mask
from sparsemap._ext.model.problem import Group
from sparsemap._ext.oracle import Oracle
from sparsemap._ext.structures.custom import CallbackOracle
from sparsemap.factors.base import Factor
from sparsemap.variables import Variables


class Custom(Factor):
    """Any structure with a MAP oracle.

    Args:
        scores: one item's scores, after `batch_dims` batch axes.
        oracle: takes one item's scores, as a finite float64 NumPy array, and returns the vertex that maximises
            its inner product with them, in the same shape. Vertices may hold any real numbers. With `extra` it
            takes and returns a pair. It may also be a compiled oracle; see `get_include`.
        extra: scores of parts that are not penalised, after the same batch axes, which may have length 1.
            `lengths` does not crop them.
        batch_dims: how many leading axes are the batch; in a graph, one factor stands for each such slice.
        lengths: crops each item before the oracle sees it: one array for all its axes, or a tuple with an array
            or None for each.
        mask: broadcasts to the scores. Where it is False a part must be zero, whatever its score.

    The compact form is the vertex.
    """

    _rule = "a structure is one that the oracle returns"
    _is_structure = True

    def __init__(
        self,
        scores: Any,
        oracle: Callable[..., Any] | Oracle,
        extra: Any = None,
        *,
        batch_dims: int = 0,
        lengths: Any = None,
        mask: Any = None,
    ) -> None:
        if not (callable(oracle) or isinstance(oracle, Oracle)):
            raise TypeError(f"oracle must be a function or a compiled Oracle, not {type(oracle).__name__}")
        self.oracle, self._valued = oracle, not isinstance(oracle, Oracle) or oracle.valued
        self._priority = -1 if self._valued else 0
        scores = scores if isinstance(scores, Variables) else as_scores(scores, "scores")
        check_not_boolean(batch_dims, "batch_dims")
        if not 0 <= batch_dims < scores.ndim:
            raise ValueError(f"scores of shape {tuple(scores.shape)} have no axis left after {batch_dims} batch axes")
        self._item = self._attach(scores, scores.ndim - batch_dims)
        self._extra_shape: Shape | None = None
        if extra is not None:
            extra = as_scores(extra, "extra")
            self._extra_shape = tuple(extra.shape[len(self._batch + self._slices) :])
            self._add_extra("extra", extra, self._extra_shape)
        if lengths is not None and mask is not None:
            raise ValueError("Custom takes lengths or a mask, not both")
        if isinstance(lengths, tuple) and len(lengths) != len(self._item):
            raise ValueError(f"a tuple of lengths needs one entry for each of the item's {len(self._item)} axes")
        for axis, length in enumerate(lengths if isinstance(lengths, tuple) else [lengths] * len(self._item)):
            self._set(f"axis {axis} lengths", length)
        self._set("mask", mask, self._item, batch_first=False)

    def argmax(self) -> Array:
        """The best vertex."""
        return self._best_marginals() if self._valued else super().argmax()

    def _gold_fault(self, codes: Numbers, rows: list[int]) -> str:
        return "it is not one of the oracle's structures"

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        extra_size = 0 if self._extra_shape is None else math.prod(self._extra_shape)
        oracle = self.oracle
        if not isinstance(oracle, Oracle):
            oracle = CallbackOracle(Callback(oracle, self._extra_shape), len(self._item), extra_size)
        whole = [np.ones((1, 1, size), bool) for size in self._item]
        sides = [self._real(batch, size, settings, f"axis {axis} ") for axis, size in enumerate(self._item)]
        axes = [full if side is None else side for side, full in zip(sides, whole, strict=True)]
        shape = np.stack(np.broadcast_arrays(*(side.sum(-1, dtype=np.float64) for side in axes)), -1)
        if "mask" in settings:
            real = self._per_factor(as_mask(settings["mask"]), batch, self._item, bool)
            return Group(oracle, self._literals, part_mask=real, settings=shape, extra_sizes=(extra_size,))
        rows = reduce(_outer, axes[:-1], np.ones((1, 1, 1), bool))
        return Group(
            oracle, self._literals, row_mask=rows, col_mask=axes[-1], settings=shape, extra_sizes=(extra_size,)
        )


def _outer(first: Numbers, second: Numbers) -> Numbers:
    both: Numbers = first[..., None] & second[..., None, :]
    return both.reshape(*both.shape[:2], first.shape[2] * second.shape[2])
