"""Bipartite matchings."""

from __future__ import annotations

from typing import Any

from sparsemap._arrays import Numbers, Shape
from sparsemap._ext.matching import MatchingOracle
from sparsemap._ext.problem import Group, Trim
from sparsemap.factors.base import Factor, column_labels

MAX_SIDE = 4096  # the shorter one


class Matching(Factor):
    """One-to-one matchings of rows to columns.

    Args:
        scores: ``(..., n, m)``.
        lengths: a tuple ``(rows, cols)`` of each item's real rows and columns; either may be None.
        mask: a tuple of ``(..., n)`` and ``(..., m)`` masks, False for padding; either may be None.
        partial: any row or column may stay unmatched. Otherwise each item's shorter side is fully matched.

    The compact form is the column of each row, or -1.
    """

    _priority = 1
    _is_structure = True
    _no_choice = -1

    def __init__(self, scores: Any, lengths: Any = None, *, mask: Any = None, partial: bool = False) -> None:
        shape = self._attach(scores, 2)
        if min(shape) > MAX_SIDE:
            raise ValueError(f"the shorter side of a Matching may have at most {MAX_SIDE} entries, not {min(shape)}")
        self.partial = bool(partial)
        self._rule = "no row or column is used twice" + ("" if partial else ", and the shorter side is fully matched")
        for name, pair in (("lengths", lengths), ("mask", mask)):
            if pair is not None and not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise ValueError(f"Matching's {name} must be a tuple of two: one for the rows and one for the columns")
            for side, value, size in zip(("row", "column"), pair or (), shape, strict=False):
                self._set(f"{side} {name}", value, (size,) if name == "mask" else ())

    @property
    def _labels(self) -> Numbers:  # type: ignore[override]
        return column_labels(self._literals.shape[1:])

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        _, n, m = self._literals.shape
        rows, cols = self._real(batch, n, settings, "row "), self._real(batch, m, settings, "column ")
        return Group(MatchingOracle(self.partial), self._literals, rows, cols, trim=Trim.EMPTY_LINES)

    def _gold_fault(self, codes: Numbers, rows: list[int]) -> str:
        return f"it must give each row a real column or -1, such that {self._rule}"
