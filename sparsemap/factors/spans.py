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

    Args:
        scores: ``(..., n, n)`` as [first word, last word]. What lies under the diagonal is ignored.
        lengths: words in each sentence.
        mask: ``(..., n)``, False for padding words.
        labelled: the scores have one more, last, axis, and each span takes one label from it.
        null_label: the label of spans that are no constituent, and only make the tree binary.

    A tree has 2n - 1 spans, with each word and the whole sentence among them. The compact form is 0/1, shaped
    like the scores. With labels it is a chart ``(..., n, n)`` of labels, with -1 elsewhere and in the padding.

    With `null_label`, spans of that label are -1 too. The chart is then a bracketing of any arity, as a treebank has
    them. As gold it stands for all its binarisations, and `topk` lists each bracketing once.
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
