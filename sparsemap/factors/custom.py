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
    """Any kind of structure for which you can find the best one.

    An *oracle* is a function that takes scores and returns the structure with the highest score. From that alone,
    `Custom` gives exact marginals, gradients, a loss and a distribution, and can join a graph. Test a new oracle with
    `check_oracle`.

    **The oracle's contract.**

    - It gets one item's scores as a finite float64 NumPy array, even if you pass tensors.
    - It returns a structure as an array of the same shape, which may hold any real numbers. The structure's score is
      the sum of its entries times the scores.
    - It must return a best structure exactly, for scores of any sign and size.
    - A forbidden part reaches it as a large negative score. Such a part must not be negative in any structure.
    - With `extra`, it takes two arrays and returns two: the structure's parts, and its extra parts.
    - It runs on the caller's thread, and its exceptions reach the caller. An answer that is malformed, or worse than an
      earlier one, raises `ValueError`.

    **Compact form.** The array that the oracle returns, without any extra parts. Gold is a structure or any mixture of
    structures. If several choices of extra parts fit it, it gets those that score best. A margin adds
    `margin * (1 - gold)` to the scores.

    **Partial gold.** -100 marks an unknown entry, unless gold is a structure that really holds -100. The known entries
    of partial gold may only be zeros, and the largest values that the structures can have together, such as 1 for 0/1
    structures. Any other value raises `ValueError`.

    **In a graph.** The variables need not lie in `[0, 1]`, and cannot be negated. `Linear`, and a `Knapsack` without
    `integral`, constrain them as they are. A factor of 0/1 structures also confines them to `[0, 1]`.

    **Compiled oracles.** A solve calls the oracle a few times for each structure in the mixture. An oracle written in
    Cython avoids the cost of Python there, and runs on several threads; see `get_include`. Its scores can be `-inf`. If
    its structures are 0/1, it also has `topk`, and its variables can be negated.

    Args:
        scores: One item's scores in any shape, after `batch_dims` batch axes.
        oracle: A function as described above, or an instance of a compiled oracle.
        extra: The scores of extra parts, which count in a structure's score but are not penalised. They have the same
            batch axes, which may have length 1, followed by any shape.
        batch_dims: How many leading axes of the scores are the batch. By default the whole array is one item. In a
            graph, it counts leading axes of the variables, and there is one factor for each of their indices.
        lengths: Crops each item's scores before the oracle sees them. It is one array `(...)` for all of the item's
            axes, or a tuple with an array or None for each axis. It does not crop `extra`.
        mask: Booleans that broadcast to the scores, False for the parts that are forbidden. Give `lengths` or `mask`,
            but not both.

    Examples:
        Here a structure is a window of two neighbouring positions.

        >>> import numpy as np
        >>> from sparsemap import Custom
        >>> def best_window(scores):
        ...     start = np.argmax(scores[:-1] + scores[1:])
        ...     window = np.zeros(len(scores))
        ...     window[start : start + 2] = 1
        ...     return window
        >>> windows = Custom([1.0, 1.0, 0.5, -2.0], best_window)
        >>> windows.argmax().tolist()
        [1.0, 1.0, 0.0, 0.0]
        >>> windows.solve().marginals.round(2).tolist()
        [0.75, 1.0, 0.25, 0.0]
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
        """Find the structure with the highest score, by asking the oracle.

        Returns:
            Each item's best structure, in the shape of the scores and without a gradient. It holds floats, or 64-bit
            integers for a compiled oracle with 0/1 structures.
        """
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
