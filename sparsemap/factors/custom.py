"""Structures that the user defines by a MAP oracle."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from sparsemap._base.arrays import Array, Numbers, as_scores, check_not_boolean
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, JoinOrder, OracleInputs
from sparsemap._engine.forms import CompactForm
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.oracle import Oracle
from sparsemap._ext.structures.custom import CallbackOracle
from sparsemap.factors.base import Factor
from sparsemap.factors.callback import Callback
from sparsemap.variables import Variables


class Vertex(CompactForm):
    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        return "it is not one of the oracle's structures"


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

    _options: ClassVar = {"oracle": "oracle"}

    @eager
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
        self.oracle = oracle
        scores = scores if isinstance(scores, Variables) else as_scores(scores, "scores")
        check_not_boolean(batch_dims, "batch_dims")
        if not 0 <= batch_dims < scores.ndim:
            raise ValueError(f"scores of shape {tuple(scores.shape)} have no axis left after {batch_dims} batch axes")
        self._attach(scores, scores.ndim - batch_dims)
        if extra is not None:
            extra = as_scores(extra, "extra")
            self._add_extra("extra", extra, tuple(extra.shape[len(self._batch + self._slices) :]))
        if lengths is not None and mask is not None:
            raise ValueError("Custom takes lengths or a mask, not both")
        if isinstance(lengths, tuple) and len(lengths) != len(self._item):
            raise ValueError(f"a tuple of lengths needs one entry for each of the item's {len(self._item)} axes")
        for axis, length in enumerate(lengths if isinstance(lengths, tuple) else [lengths] * len(self._item)):
            self._set(f"axis {axis} lengths", length)
        self._set("mask", mask, self._item, batch_first=False)

    @eager
    def argmax(self) -> Array:
        """The best vertex."""
        return self._best_marginals() if self._valued else super().argmax()

    def describe(self) -> Description:
        return self._description(
            "a structure is one that the oracle returns",
            self._oracle_inputs,
            Vertex(self._item, self._valued),
            join_order=JoinOrder.REAL_VALUED if self._valued else JoinOrder.ONE_BLOCK,
            padded_axes=tuple(f"axis {axis} " for axis in range(len(self._item))),
        )

    @property
    def _valued(self) -> bool:  # type: ignore[override]
        return not isinstance(self.oracle, Oracle) or self.oracle.valued

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        oracle = self.oracle
        if not isinstance(oracle, Oracle):
            extra_shape = self._extra_shape() if self._extras else None
            extra_size = 0 if extra_shape is None else math.prod(extra_shape)
            oracle = CallbackOracle(Callback(oracle, extra_shape), len(self._item), extra_size)
        axes = []
        for axis, size in enumerate(self._item):
            real = settings.real(size, f"axis {axis} ")
            axes.append(np.ones((1, 1, size), bool) if real is None else real)
        shape = np.stack(np.broadcast_arrays(*(real.sum(-1, dtype=np.float64) for real in axes)), -1)
        if "mask" in settings:
            return OracleInputs(oracle, part_mask=settings.mask("mask", self._item), settings=shape)
        rows = reduce(_outer, axes[:-1], np.ones((1, 1, 1), bool))
        return OracleInputs(oracle, rows, axes[-1], settings=shape)


def _outer(first: Numbers, second: Numbers) -> Numbers:
    both: Numbers = first[..., None] & second[..., None, :]
    return both.reshape(*both.shape[:2], first.shape[2] * second.shape[2])
