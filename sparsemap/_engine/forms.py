"""Compact forms: how users write a structure, such as a tree by its heads.

A structure has three representations. Its *parts* are shaped like the scores. Its *choices* are what the compiled
jobs write: the parts themselves, or one label for each row of parts. Its *compact form* is what users get and give.
Gold goes the other way, from the compact form to one *code* for each part.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, as_setting, in_one_library, like
from sparsemap._base.tables import cached_if_small
from sparsemap._ext.model.problem import encode_choices
from sparsemap._ext.model.program import Code

# A code is 0 for off and 1 for on, or else one of these.
INVALID = int(Code.INVALID)  # Gold holds something that stands for no part.
CHOSEN = int(Code.CHOSEN)  # The part is on, and its row could have stayed empty, so it must not be padding.
UNKNOWN = INVALID | 8  # Gold leaves the part open. The core takes only full gold, so to it this is invalid.

MISSING = -100  # What users write for an unknown entry, as in torch's losses.


class CompactForm:
    """The form in which a structure is written as its parts. Other forms are subclasses.

    A form covers one slice of one item. With `valued`, the parts are any real numbers, and otherwise 0 and 1.
    """

    blank = 0  # The choice where no part is on.
    hint = ""  # What an error about the shape of gold adds.
    by_distance = False  # Whether `nearest` means the least distance, for gold that is more than bits.
    reads_padding = False  # Whether gold goes to `encode_padded`.
    implies_parts = False  # Whether the parts that gold rules out leave a structure no choice but those that it has on.

    def __init__(self, parts_shape: Shape, valued: bool = False) -> None:
        self.parts_shape, self.valued = parts_shape, valued

    @property
    def shape(self) -> Shape:
        """The shape of one structure in compact form."""
        return self.parts_shape

    @property
    def whole(self) -> bool:
        """Whether the compact form holds only whole numbers."""
        return not self.valued

    def labels(self) -> Numbers | None:
        """The choice that stands for each part, as int32 (rows, parts in a row); None if choices are parts."""
        return None

    def compact(self, choices: Array) -> Array:
        return choices

    def parts(self, choices: Array) -> Array:
        return choices

    def recognises(self, gold: Any, dense_ndim: int) -> bool:
        """Whether a graph's gold is in this form, given the number of axes that it would have as parts."""
        return False

    def gather(self, gold: Any) -> Any:
        """Gold as one array, for forms that also take it in pieces."""
        return gold

    def encode(self, gold: Numbers) -> Numbers:
        """From a float64 row for each item, which holds its slices end to end, to a row of codes or real values.

        This is all that a loss needs of a form. A structure agrees with the codes if it lacks each part that has 0,
        and has each part that has 1 or CHOSEN. So gold that says less is partial, and leaves some parts UNKNOWN.
        """
        return gold if self.valued else as_codes(gold)

    def encode_padded(self, gold: Numbers, real: Numbers) -> Numbers:
        """As `encode`, for a form that must know which of the oracle's rows are real, as (items, slices, rows)."""
        return self.encode(gold)

    def prune(self, gold: Numbers, real_rows: Callable[[], Numbers], scores: Numbers) -> None:
        """For speed alone: set more of a lone factor's scores to -inf, if no structure that agrees has those parts."""

    def closeness(self, gold: Numbers, codes: Numbers) -> Numbers:
        """A score for each of gold's codes. The best structure has most parts of gold, and then fewest others."""
        if self.valued:
            shared = np.where(np.isfinite(codes) & (codes != MISSING), codes, 0)
        else:
            shared = (codes == 1) | (codes == CHOSEN)
        return np.where(codes == 0, -1 / (codes.shape[1] + 1), shared)

    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        """Why gold is no structure. `codes` holds the `rows` that are not padding, as the oracle sees them."""
        return f"it must hold 0 and 1 such that {rule}"

    def empty_row(self, row: int) -> str:
        """What is wrong if that row of the oracle has no allowed part, in a form where each row needs one."""
        return ""


class RowChoices(CompactForm):
    """Each row has one part on, and is written as that part's label, by default its column.

    If `blank` is -1, a row may also stay empty.
    """

    @property
    def shape(self) -> Shape:
        return self.parts_shape[:1]

    @property
    def implies_parts(self) -> bool:  # type: ignore[override]
        return self.blank == 0

    def labels(self) -> Numbers:
        return column_labels(self.parts_shape[:2])

    def parts(self, choices: Array) -> Array:
        parts = choices[..., None] == like(choices, self.labels())
        return parts.reshape((*choices.shape[:-1], *self.parts_shape))

    def recognises(self, gold: Any, dense_ndim: int) -> bool:
        return bool(as_setting(gold, "gold").ndim == dense_ndim - 1)

    def encode(self, gold: Numbers) -> Numbers:
        labels = self.labels()
        codes = np.empty((len(gold), gold.shape[1] * labels.shape[1]), np.int8)
        encode_choices(gold, labels, self.blank if self.blank < 0 else np.nan, MISSING, UNKNOWN, codes)
        return codes


@cached_if_small
def column_labels(shape: Shape) -> Numbers:
    return np.tile(np.arange(shape[1], dtype=np.int32), (shape[0], 1))


def as_codes(values: Numbers) -> Numbers:
    """0 and 1 are their own codes, -100 is UNKNOWN, and all other numbers are INVALID."""
    codes: Numbers = (values == 1).view(np.int8)
    others = (values != 0) & (values != 1)
    if others.any():
        codes[others] = np.where(values[others] == MISSING, UNKNOWN, INVALID)
    return codes


def stacked_pair(gold: Any, name: str) -> Any:
    """A tuple of two arrays as one, with a new last axis. Anything else stays as it is."""
    if not (isinstance(gold, tuple) and len(gold) == 2):
        return gold
    xp, pair = in_one_library(gold, name)
    if pair[0].shape != pair[1].shape:
        raise ValueError(f"{name} differ in shape: {[tuple(each.shape) for each in pair]}")
    return xp.stack(pair, -1)
