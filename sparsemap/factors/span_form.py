"""The compact form of a labelled constituency tree."""

from __future__ import annotations

import math

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, library
from sparsemap._base.tables import cached_if_small
from sparsemap._engine.forms import INVALID, MISSING, UNKNOWN, RowChoices, column_labels


@cached_if_small
def span_ends(shape: Shape) -> tuple[Numbers, Numbers]:
    """The last and the first word of each span, in the oracle's order."""
    return np.tril_indices(shape[0])


class LabelChart(RowChoices):
    """The label of each span, as [first word, last word], and -1 for those that the tree lacks.

    Spans of the `null_label` are written as -1 too, so gold leaves them open.
    """

    blank = -1

    def __init__(self, parts_shape: Shape, null_label: int | None) -> None:
        super().__init__(parts_shape)
        self.null_label, self.reads_padding = null_label, null_label is not None

    @property
    def shape(self) -> Shape:
        return self.parts_shape[:2]

    @property
    def implies_parts(self) -> bool:  # type: ignore[override]
        """A binary tree has each span that none of its own cross, and `encode_padded` rules those out."""
        return self.null_label is not None

    def labels(self) -> Numbers:
        return column_labels((math.prod(self.shape), self.parts_shape[2]))

    def compact(self, choices: Array) -> Array:
        chart = choices.reshape((*choices.shape[:-1], *self.shape))
        return chart if self.null_label is None else library(chart).where(chart == self.null_label, -1, chart)

    def encode(self, gold: Numbers) -> Numbers:
        return self._codes(gold, gold == MISSING)

    def encode_padded(self, gold: Numbers, real: Numbers) -> Numbers:
        (last, first), charts = span_ends(self.shape), gold.reshape(*real.shape[:2], *self.shape)
        spans = np.zeros(charts.shape, bool)
        spans[..., first, last] = real
        known = spans & (charts >= 0)
        crossed = _crossed(known)
        # Where gold crosses itself nothing is left open, so that it is checked, and refused, as a whole tree.
        free = spans & ~crossed & ~(known & crossed).any((-2, -1), keepdims=True)
        codes = self._codes(gold, (free & (charts == MISSING)).reshape(gold.shape))
        codes.reshape(gold.size, self.parts_shape[2])[np.flatnonzero(free & (charts == -1)), self.null_label] = UNKNOWN
        return codes

    def _codes(self, gold: Numbers, unknown: Numbers) -> Numbers:
        k, flat = self.parts_shape[2], gold.ravel()
        codes = np.zeros((gold.size, k), np.int8)
        spans = np.flatnonzero((flat != -1) & (flat != MISSING))
        labels = flat[spans]
        sound = (labels >= 0) & (labels < k) & (labels == np.floor(labels))
        codes[spans[sound], labels[sound].astype(np.intp)] = 1
        codes[spans[~sound]], codes[np.flatnonzero(unknown)] = INVALID, UNKNOWN
        return codes.reshape(len(gold), gold.shape[1] * k)

    def closeness(self, gold: Numbers, codes: Numbers) -> Numbers:
        """A span that makes up for one that crosses has the null label, if there is one."""
        scores = super().closeness(gold, self.encode(gold))
        if self.null_label is not None:
            nulls = scores[:, self.null_label :: self.parts_shape[2]]
            nulls.clip(0, out=nulls)
        return scores

    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        last, first = (ends[rows] for ends in span_ends(self.shape))
        if (spoiled := (codes == INVALID).any(1)).any():
            span, most = [int(ends[spoiled.argmax()]) for ends in (first, last)], codes.shape[1] - 1
            return f"the label of span {span} must be from 0 to {most}, or -1 if the tree lacks that span"
        chosen = np.zeros(self.shape, bool)
        chosen[first, last] = (codes == 1).any(1)
        if (crossing := np.argwhere(chosen & _crossed(chosen))).size:
            return f"span {crossing[0].tolist()} crosses another"
        return f"it must be such that {rule}; for a tree that is not binary, pass null_label"


def _crossed(spans: Numbers) -> Numbers:
    """For boolean charts, which spans overlap one of these without either holding the other."""
    n = spans.shape[-1]
    words = np.arange(n, dtype=np.int16)
    # A span is crossed if one that starts after its first word, within it, ends past it; or the other way round.
    furthest = (spans * words).max(-1, initial=0)[..., None, :]
    earliest = (spans * (n - words[:, None])).max(-2, initial=0)[..., None]
    inside = words[:, None] < words
    past = np.maximum.accumulate(furthest * inside, -1) > words
    before = np.maximum.accumulate((earliest * inside)[..., ::-1, :], -2)[..., ::-1, :] > n - words[:, None]
    crossed: Numbers = (past | before) & inside
    return crossed
