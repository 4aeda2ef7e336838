"""Constituency trees."""

from __future__ import annotations

import numbers
from typing import Any, ClassVar

from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.trees.trees import SpanOracle
from sparsemap.factors.base import Factor
from sparsemap.factors.span_form import LabelChart, span_ends
from sparsemap.factors.tree import MAX_CHART_WORDS


class SpanTree(Factor):
    """Binary constituency trees, scored by their spans.

    A *span* is a run of neighbouring words. A binary tree over `n` words has `2 * n - 1` spans, which include each
    single word and the whole sentence. No two of them *cross*, that is, overlap without one holding the other.

    **Compact form.** `(..., n, n)`, with 1 for the spans of the tree and 0 elsewhere. With labels it is a *chart* of
    the same shape, with the label of each span of the tree, and -1 elsewhere and in the padding. In gold, -100 leaves
    open both whether a span is in the tree and its label.

    **Trees that are not binary.** A treebank's trees are not binary. To use them as they are, set one label aside as
    `null_label`. It marks the spans that only serve to make a tree binary, and the words that have no constituent of
    their own. The chart shows those spans as -1, so it holds only the real constituents, called a *bracketing*. Then:

    - Gold may be any spans that do not cross. The loss treats it as partial gold, and takes the best way to make it
      binary. If gold gives a span the null label, that span must be in the tree.
    - `argmax` and `topk` give bracketings. Each is scored by its best binary tree, and is listed once.
    - The marginals are those of the binary trees, and include the null label.
    - The distribution is over binary trees. Two of its `structures` can therefore be equal, and differ only in their
      `parts`.

    Args:
        scores: `(..., n, n)`, indexed `[first word, last word]` and counted from 0. Entries under the diagonal are
            ignored. `n` may be up to 1,024.
        lengths: `(...)`, the number of words in each sentence. The rest are padding.
        mask: `(..., n)`, False for padding words. It may have gaps.
        labelled: The scores have one more axis at the end, and each span of the tree takes one label from it.
        null_label: The label of the spans that are not constituents. It needs `labelled=True`.

    Examples:
        Three words have two trees: one joins the first two words, and the other joins the last two.

        >>> import numpy as np
        >>> from sparsemap import SpanTree
        >>> scores = np.zeros((3, 3))
        >>> scores[0, 1] = 0.5
        >>> SpanTree(scores).argmax().tolist()
        [[1, 1, 1], [0, 1, 0], [0, 0, 1]]
        >>> SpanTree(scores).solve().marginals.round(2).tolist()
        [[1.0, 0.75, 1.0], [0.0, 1.0, 0.25], [0.0, 0.0, 1.0]]

        With a null label, the chart has only the constituents.

        >>> scores = np.zeros((3, 3, 3))
        >>> scores[..., 0] = 1.0
        >>> scores[0, 2, 1] = scores[1, 2, 2] = 3.0
        >>> SpanTree(scores, labelled=True, null_label=0).argmax().tolist()
        [[-1, -1, 1], [-1, -1, 2], [-1, -1, -1]]
    """

    _options: ClassVar = {"labelled": "labelled", "null_label": "null_label"}
    labelled = False  # A tree that version 0.1.0 stored has neither option.
    null_label: int | None = None

    @eager
    def __init__(
        self,
        scores: Any,
        lengths: Any = None,
        *,
        mask: Any = None,
        labelled: bool = False,
        null_label: int | None = None,
    ) -> None:
        n, cols, k = (*self._attach(scores, 3 if labelled else 2), 1)[:3]
        if cols != n or n > MAX_CHART_WORDS or k == 0:
            hint = "" if labelled or cols == n else "; if the last axis holds labels, pass labelled=True"
            raise ValueError(
                f"SpanTree needs scores of shape (..., n, n{', labels' * bool(labelled)}) with n up to "
                f"{MAX_CHART_WORDS}, not {self._item}{hint}"
            )
        if null_label is not None:
            if not labelled:
                raise ValueError("null_label needs labelled=True")
            if isinstance(null_label, bool) or not isinstance(null_label, numbers.Integral) or not 0 <= null_label < k:
                raise ValueError(f"null_label must be a label from 0 to {k - 1}, not {null_label!r}")
        self.labelled, self.null_label = bool(labelled), None if null_label is None else int(null_label)
        self._set_padding(lengths, mask, n)

    def describe(self) -> Description:
        (last, first), charts = span_ends(self._item[:2]), self._by_slice()
        rule = "the spans, with each word and the whole sentence, form a binary tree"
        return self._description(
            rule if self.null_label is None else "the spans form a tree, which spans of the null label make binary",
            self._oracle_inputs,
            LabelChart(self._item, self.null_label) if self.labelled else None,
            charts[:, first, last] if self.labelled else charts[:, None, first, last],
            ignored=None if self.scope is None else charts[:, last[last > first], first[last > first]],
            family="SpanTree",
        )

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        spans = words = settings.real(self._item[0])
        if words is not None:
            last, first = span_ends(self._item[:2])
            spans = words.take(first, -1) & words.take(last, -1)
        if not self.labelled:
            return OracleInputs(SpanOracle(), col_mask=spans)
        return OracleInputs(SpanOracle(self._item[2], -1 if self.null_label is None else self.null_label), spans)
