"""The compact form of a segmentation."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, is_tensor, library, like, take_along_rows
from sparsemap._engine.forms import INVALID, MISSING, UNKNOWN, RowChoices, column_labels, stacked_pair


class LabelsAndStarts(RowChoices):
    """For each position, its segment's label and whether that segment starts there.

    A position's choice is the segment that starts there, as (width - 1) times the number of labels plus its label.
    """

    blank = -1
    hint = "; a tuple (labels, starts) will do too"
    reads_padding = True
    implies_parts = True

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
        """A segment is ruled out by any entry that it covers, or by a 0 for the start that would follow it."""
        n, widths, k = self.parts_shape
        labels, starts = gold[:, ::2].reshape(real.shape), gold[:, 1::2].reshape(real.shape)
        no_label, no_start = labels == MISSING, starts == MISSING
        sound = (np.isin(labels, np.arange(k)) | no_label) & ((starts == 0) | (starts == 1) | no_start)
        # A span's codes are a row of this table. The first k rows are for a sure label, the next for a possible one.
        any_label, absent, spoiled = 2 * k, 2 * k + 1, 2 * k + 2
        table = np.vstack([np.eye(k), UNKNOWN * np.eye(k), np.outer([UNKNOWN, 0, INVALID], np.ones(k))]).astype(np.int8)
        labels = np.where(sound & real, np.where(no_label, any_label, labels), absent).astype(np.int16)
        may_end, open_end = np.ones(real.shape, bool), np.zeros(real.shape, bool)
        may_end[..., :-1], open_end[..., :-1] = ((starts != 0) | ~real)[..., 1:], (no_start & real)[..., 1:]
        spans = np.full((*real.shape, widths), absent, np.int16)
        label, unsure, inside = np.where(starts != 0, labels, absent), no_start, np.where(starts != 1, labels, absent)
        for width in range(min(widths, n)):
            row = label + k * ((label < k) & (unsure | open_end[..., width:]))
            spans[..., : n - width, width] = np.where(may_end[..., width:], row, absent)
            label, following = label[..., :-1], inside[..., width + 1 :]
            agrees = (label == following) | (following == any_label)
            label = np.where(agrees, label, np.where(label == any_label, following, absent))
            unsure = unsure[..., :-1] | no_start[..., width + 1 :]
        spans[real & ~sound, 0] = spoiled
        return table.take(spans, 0).reshape(len(gold), gold.shape[1] // 2 * widths * k)

    def closeness(self, gold: Numbers, codes: Numbers) -> Numbers:
        """Where gold's own segments do not fit, as when one is too wide, the positions keep their labels."""
        (n, widths, k), scores = self.parts_shape, super().closeness(gold, codes)
        labels = gold[:, ::2].reshape(len(gold), gold.shape[1] // max(2 * n, 1), n, 1)
        misses = np.cumsum((labels != np.arange(k)) & (labels != MISSING), -2)
        misses = np.concatenate([np.zeros_like(misses[..., :1, :]), misses], -2)
        ends = np.minimum(np.arange(n)[:, None] + np.arange(1, widths + 1), n)
        wrong = (misses[..., ends, :] - misses[..., :n, None, :]).reshape(scores.shape)
        # One wrong label outweighs any number of segments that gold lacks, and all together not one that it has.
        closeness: Numbers = np.where(codes == 0, -(wrong + 1 / (n + 1)) / (n + 1), scores)
        return closeness

    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        _, widths, k = self.parts_shape
        if (spoiled := (codes == INVALID).any(1)).any():
            return f"position {rows[spoiled.argmax()]} must have a label from 0 to {k - 1}, and a start of 0 or 1"
        first = 0
        while first < len(codes) - 1 and codes[first].any():
            first = min(first + np.flatnonzero(codes[first])[-1] // k + 1, len(codes) - 1)
        return (
            f"no segment can start at position {rows[first]}: the one there is over {widths} wide, which is the most "
            "that the scores have, or it changes its label, or it lacks a start of 1"
        )
