"""Binary constituency trees."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._ext.model.problem import Group
from sparsemap._ext.structures.trees.trees import SpanOracle
from sparsemap.factors.base import Factor, cached_if_small
from sparsemap.factors.tree import MAX_CHART_WORDS

_last_and_first = cached_if_small(lambda shape: np.tril_indices(shape[0]))


class SpanTree(Factor):
    """Binary constituency trees, scored by their spans.

    Args:
        scores: ``(..., n, n)`` as [first word, last word]. What lies under the diagonal is ignored.
        lengths: words in each sentence.
        mask: ``(..., n)``, False for padding words.

    A tree has 2n - 1 spans, with each word and the whole sentence among them. The compact form is 0/1, shaped
    like the scores.
    """

    _rule = "the spans, with each word and the whole sentence, form a binary tree"
    _priority = 0
    _is_structure = True

    def __init__(self, scores: Any, lengths: Any = None, *, mask: Any = None) -> None:
        n, cols = self._attach(scores, 2)
        if cols != n or n > MAX_CHART_WORDS:
            raise ValueError(
                f"SpanTree needs scores of shape (..., n, n) with n up to {MAX_CHART_WORDS}, not {(n, cols)}"
            )
        (last, first), square = _last_and_first((n, n)), self._literals
        self._literals = np.ascontiguousarray(square[:, None, first, last])
        if self._graph is not None:
            self._ignore(square[:, last[last > first], first[last > first]])
        self._set_padding(lengths, mask, n)

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        words = self._real(batch, self._given.shape[-1], settings)
        last, first = _last_and_first(self._given.shape[-2:])
        real = None if words is None else words.take(first, -1) & words.take(last, -1)
        return Group(SpanOracle(), self._literals, col_mask=real)
