"""Dependency trees."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from sparsemap._arrays import Array, Numbers, Shape, as_setting, in_one_library, library
from sparsemap._ext.problem import Group, Trim
from sparsemap._ext.tree import TreeOracle
from sparsemap._gold import INVALID, Gold, labelled_gold
from sparsemap.factors.base import Factor, cached_if_small, column_labels

MAX_WORDS = 4096
MAX_CHART_WORDS = 1024  # one pass over a chart is cubic, and cannot be interrupted
EMPTY_WORDS = int(Trim.EMPTY_WORDS)

_oracle = cache(TreeOracle)


@cached_if_small
def _heads(shape: Shape, packed: bool) -> Numbers:
    """The CoNLL-U head that each score stands for."""
    heads, words = column_labels(shape), np.arange(shape[0])[:, None]
    if shape[0] != shape[1]:
        return heads
    labels: Numbers = np.where(heads == words, 0, heads + 1) if packed else heads + (heads > words)
    return labels.astype(np.int32)


@cached_if_small
def _heads_and_labels(shape: Shape, packed: bool) -> Numbers:
    """For each score, its head times the number of labels, plus its label."""
    n, cols, n_labels = shape
    codes: Numbers = _heads((n, cols), packed)[..., None] * n_labels + np.arange(n_labels, dtype=np.int32)
    return codes.reshape(n, cols * n_labels)


class DepTree(Factor):
    """Dependency trees, scored by their arcs.

    Args:
        scores: ``(..., n, n)`` as [dependent, head] with the root arc on the diagonal, or ``(..., n, n + 1)``
            with the root in column 0, where a word's arc to itself is ignored.
        lengths: words in each sentence.
        mask: ``(..., n)``, False for padding words.
        projective: forbid crossing arcs. The root comes before the first word.
        single_root: exactly one word hangs from the root.
        packed: False selects lp-sparsemap's default layout, where word m's row lists heads 0..n without m.
        labelled: the scores have one more, last, axis, and each arc takes one label from it.

    The compact form is CoNLL-U heads: 0 is the root, and words count from 1. Padding gets 0. With labels it is
    ``(..., n, 2)``, each word's head and label; gold may also be a tuple of the two.
    """

    _is_structure = True

    def __init__(
        self,
        scores: Any,
        lengths: Any = None,
        *,
        mask: Any = None,
        projective: bool = False,
        single_root: bool = True,
        packed: bool = True,
        labelled: bool = False,
    ) -> None:
        self.labelled = bool(labelled)
        self._item = self._attach(scores, 3 if labelled else 2)
        n, cols, n_labels = (*self._item, 1)[:3]
        if n_labels == 0:
            raise ValueError("a labelled DepTree needs at least one label")
        if cols != n and (cols != n + 1 or not packed):
            hint = "" if labelled else "; if the last axis holds labels, pass labelled=True"
            raise ValueError(
                f"DepTree needs scores of shape (..., n, n) or (..., n, n + 1), not (..., {n}, {cols}){hint}"
            )
        if n > (most := MAX_CHART_WORDS if projective else MAX_WORDS):
            raise ValueError(f"a {'projective ' * bool(projective)}DepTree takes at most {most} words, not {n}")
        self.projective, self.single_root, self.packed = bool(projective), bool(single_root), bool(packed)
        self._priority = 0 if projective else 1
        if cols != n or not packed or labelled:
            given, words = self._literals.reshape(len(self._literals), n, cols, n_labels), np.arange(n)[:, None]
            square = given[:, words, self._columns()] if cols != n or not packed else given
            self._literals = np.ascontiguousarray(square).reshape(len(given), n, n * n_labels)
            if cols != n:
                self._ignore(given[:, words, words + 1])
        self._set_padding(lengths, mask, n)

    def to_networkx(
        self, words: Any = None, relations: Any = None, *, item: int | tuple[int, ...] | None = None
    ) -> Any:
        """One item's best tree, as a networkx graph with arcs from head to dependent. Node 0 is the root."""
        return self.solve(temperature=0.0).to_networkx(words, relations, item=item)

    @property
    def _rule(self) -> str:  # type: ignore[override]
        kind = f"{'projective ' if self.projective else ''}tree{' with a single root' if self.single_root else ''}"
        return f"the arcs form a {kind}"

    def _columns(self) -> Numbers:
        """For each [dependent, head] of the square layout, its column in the caller's layout."""
        heads = np.arange(self._item[0])
        columns: Numbers = heads + ((heads < heads[:, None]) | self.packed)
        np.fill_diagonal(columns, 0)
        return columns

    @property
    def _labels(self) -> Numbers:  # type: ignore[override]
        return (_heads_and_labels if self.labelled else _heads)(self._item, self.packed)

    def _compact(self, choices: Array) -> Array:
        if not self.labelled:
            return choices
        return library(choices).stack([choices // self._item[2], choices % self._item[2]], -1)

    def _gold(self, gold: Any) -> Gold:
        if not self.labelled:
            return super()._gold(gold)
        if isinstance(gold, tuple) and len(gold) == 2:
            xp, pair = in_one_library(gold, "gold heads and labels")
            gold = xp.stack(pair, -1)
        return labelled_gold(as_setting(gold), self._slices, _heads(self._item[:2], self.packed), self._item[2])

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        real = self._real(batch, self._literals.shape[1], settings) if settings else None
        cols = real.repeat(self._item[2], -1) if self.labelled and real is not None else real
        return Group(_oracle(self.projective, self.single_root), self._literals, real, cols, None, EMPTY_WORDS)

    def _gold_fault(self, codes: Numbers, rows: list[int]) -> str:
        words, heads, n_labels = range(len(codes)), {}, codes.shape[1] // len(codes)
        for word in words:
            chosen = np.flatnonzero(codes[word])
            if len(chosen) != 1 or codes[word, chosen[0]] == INVALID:
                label = f", and its label from 0 to {n_labels - 1}" if self.labelled else ""
                return f"the head of word {rows[word] + 1} must be 0 or another word of the sentence{label}"
            heads[word] = chosen[0] // n_labels
        for word in words:
            for _ in words:
                word = heads[word]
            if heads[word] != word:
                return f"word {rows[word] + 1} is on a cycle"
        roots = sum(heads[word] == word for word in words)
        if self.single_root and roots > 1:
            return f"{roots} words hang from the root; pass single_root=False to allow that"
        return "it has crossing arcs, which projective=True forbids"
