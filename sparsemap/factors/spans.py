"""Binary constituency trees."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._base.eager import eager
from sparsemap._base.tables import cached_if_small
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.trees.trees import SpanOracle
from sparsemap.factors.base import Factor
from sparsemap.factors.tree import MAX_CHART_WORDS


@cached_if_small
def _spans(shape: Shape) -> tuple[Numbers, Numbers]:
    """The last and the first word of each span. The oracle takes them as one row, in this order."""
    return np.tril_indices(shape[0])


class SpanTree(Factor):
    """Binary constituency trees, scored by their spans.

    Args:
        scores: ``(..., n, n)`` as [first word, last word]. What lies under the diagonal is ignored.
        lengths: words in each sentence.
        mask: ``(..., n)``, False for padding words.

    A tree has 2n - 1 spans, with each word and the whole sentence among them. The compact form is 0/1, shaped
    like the scores.
    """

    @eager
    def __init__(self, scores: Any, lengths: Any = None, *, mask: Any = None) -> None:
        n, cols = self._attach(scores, 2)
        if cols != n or n > MAX_CHART_WORDS:
            raise ValueError(
                f"SpanTree needs scores of shape (..., n, n) with n up to {MAX_CHART_WORDS}, not {(n, cols)}"
            )
        self._set_padding(lengths, mask, n)

    def describe(self) -> Description:
        (last, first), squares = _spans(self._item), self._by_slice()
        return self._description(
            "the spans, with each word and the whole sentence, form a binary tree",
            self._oracle_inputs,
            literals=squares[:, None, first, last],
            ignored=None if self.scope is None else squares[:, last[last > first], first[last > first]],
            family="SpanTree",
        )

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        words = settings.real(self._item[0])
        if words is None:
            return OracleInputs(SpanOracle())
        last, first = _spans(self._item)
        return OracleInputs(SpanOracle(), col_mask=words.take(first, -1) & words.take(last, -1))
