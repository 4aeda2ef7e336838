"""The compact form of a segmentation."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, is_tensor, library, like, take_along_rows
from sparsemap._engine.forms import INVALID, RowChoices, column_labels, stacked_pair


class LabelsAndStarts(RowChoices):
    """For each position, its segment's label and whether that segment starts there.

    A position's choice is the segment that starts there, as (width - 1) times the number of labels plus its label.
    """

    blank = -1
    reads_padding = True

    @property
    def shape(self) -> Shape:
        return self.parts_shape[0], 2

    def labels(self) -> Numbers:
        n, widths, k = self.parts_shape
        return column_labels((n, widths * k))

    def compact(self, choices: Array) -> Array:
        xp, (n, _, k) = library(choices), self.parts_shape
        positions, starts = like(choices, np.arange(n)), choices >= 0
        firsts = starts * positions
        firsts = firsts.cummax(-1).values if is_tensor(firsts) else np.maximum.accumulate(firsts, -1)
        covering = take_along_rows(choices, firsts)
        return xp.stack([covering % k * (positions - firsts <= covering // k), starts * 1], -1)

    def recognises(self, gold: Any, dense_ndim: int) -> bool:
        return isinstance(gold, tuple) or super().recognises(gold, dense_ndim)

    def gather(self, gold: Any) -> Any:
        return stacked_pair(gold, "gold labels and starts")

    def encode_padded(self, gold: Numbers, real: Numbers) -> Numbers:
        n, widths, k = self.parts_shape
        labels, starts = gold[:, ::2].reshape(real.shape), gold[:, 1::2].reshape(real.shape)
        sound = np.isin(labels, np.arange(k)) & np.isin(starts, (0, 1))
        # Each span is given the number of its row of codes: a label, or one of these two.
        absent, spoiled = k, k + 1
        table = np.eye(k + 2, k, dtype=np.int8)
        table[spoiled] = INVALID
        labels = np.where(sound & real, labels, absent).astype(np.int16)
        may_end = np.ones(real.shape, bool)
        may_end[..., :-1] = ((starts != 0) | ~real)[..., 1:]
        spans = np.full((*real.shape, widths), absent, np.int16)
        running = np.where(starts == 1, labels, absent)
        for width in range(min(widths, n)):
            spans[..., : n - width, width] = np.where(may_end[..., width:], running, absent)
            goes_on = (starts[..., width + 1 :] == 0) & (labels[..., width + 1 :] == running[..., :-1])
            running = np.where(goes_on, running[..., :-1], absent)
        spans[real & ~sound, 0] = spoiled
        return table.take(spans, 0).reshape(len(gold), gold.shape[1] // 2 * widths * k)

    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        _, widths, k = self.parts_shape
        if (spoiled := (codes == INVALID).any(1)).any():
            return f"position {rows[spoiled.argmax()]} must have a label from 0 to {k - 1}, and a start of 0 or 1"
        first = 0
        while first < len(codes) - 1 and codes[first].any():
            first = min(first + np.flatnonzero(codes[first])[-1] // k + 1, len(codes) - 1)
        return f"a segment must start at position {rows[first]}, keep one label, and be at most {widths} wide"
