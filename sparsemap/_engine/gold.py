"""Gold structures, from the caller's form to one code for each variable."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, broadcasts_to, flatten_batch
from sparsemap._engine.model import Setting
from sparsemap._ext.model.problem import encode_bits, encode_choices
from sparsemap._ext.model.program import Code

INVALID, CHOSEN = int(Code.INVALID), int(Code.CHOSEN)


class Gold(NamedTuple):
    """The gold values of some variables. `encode` takes them and the batch shape, and gives (items, variables)."""

    setting: Setting
    literals: Numbers | None  # None for all variables, in order
    encode: Callable[[Numbers, Shape], Numbers]


def compact_gold(gold: Array, slices: Shape, labels: Numbers, may_be_empty: bool) -> Gold:
    """One label for each row of `labels`; with `may_be_empty`, -1 leaves a row off."""

    def encode(values: Numbers, batch: Shape) -> Numbers:
        choices = _gold_rows(values, batch, (*slices, len(labels)))
        codes = np.empty((len(choices), choices.shape[1] * labels.shape[1]), np.int8)
        encode_choices(choices, labels, -1 if may_be_empty else np.nan, codes)
        return codes

    return Gold(Setting(gold, len(slices) + 1), None, encode)


def labelled_gold(gold: Array, slices: Shape, heads: Numbers, n_labels: int) -> Gold:
    """A head and a label for each row of `heads`."""
    encode_heads = compact_gold(gold, slices, heads, False).encode

    def encode(values: Numbers, batch: Shape) -> Numbers:
        labels = _gold_rows(values, batch, (*slices, len(heads), 2))[:, 1::2, None, None]
        chosen = labels == np.arange(n_labels)
        codes = encode_heads(values[..., 0], batch).reshape(*labels.shape[:2], heads.shape[1], 1)
        # A bad head leaves its word without an arc, and a bad label spoils the arc, so the error can tell them apart.
        codes = np.where(codes == 1, np.where(chosen.any(-1, keepdims=True), chosen, np.int8(INVALID)), np.int8(0))
        return codes.reshape(len(codes), labels.shape[1] * heads.shape[1] * n_labels)

    return Gold(Setting(gold, len(slices) + 2), None, encode)


def dense_gold(gold: Array, shape: Shape, real: bool) -> Gold:
    """With `real`, the numbers stand for themselves."""

    def encode(values: Numbers, batch: Shape) -> Numbers:
        rows = _gold_rows(values, batch, shape)
        return rows if real else as_codes(rows)

    return Gold(Setting(gold, len(shape)), None, encode)


def as_codes(values: Numbers) -> Numbers:
    codes = np.empty(values.shape, np.int8)
    encode_bits(np.ascontiguousarray(values, np.float64), codes)
    return codes


def _gold_rows(gold: Numbers, batch: Shape, shape: Shape) -> Numbers:
    if gold.dtype.kind not in "fiub":
        raise ValueError(f"gold must be numbers, not {gold.dtype}")
    whole = batch + shape
    if gold.shape != whole:
        if gold.shape[max(0, gold.ndim - len(shape)) :] != shape or not broadcasts_to(gold.shape, whole):
            raise ValueError(f"gold must have shape {whole}, not {gold.shape}")
        gold = np.broadcast_to(gold, whole)
    return flatten_batch(gold, batch, np.float64)
