"""Dependency trees."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, as_setting, in_one_library, library
from sparsemap._engine.gold import INVALID, Gold, labelled_gold
from sparsemap._ext.model.problem import Group
from sparsemap._ext.structures.trees.trees import TreeOracle
from sparsemap.factors.base import Factor, cached_if_small, column_labels

MAX_WORDS = 4096
MAX_CHART_WORDS = 1024  # one pass over a chart is cubic, and cannot be interrupted

_oracle = cache(TreeOracle)


@cached_if_small
def _heads(shape: Shape) -> Numbers:
    """The CoNLL-U head that each score stands for."""
    heads, words = column_labels(shape), np.arange(shape[0])[:, None]
    return np.where(heads == words, 0, heads + 1).astype(np.int32) if shape[0] == shape[1] else heads


def root_column_positions(n: int) -> Numbers:
    """For each [dependent, head] of the square layout, its column in the layout that has the root in column 0."""
    return np.where(np.eye(n, dtype=bool), 0, np.arange(1, n + 1))


class DepTree(Factor):
    """Dependency trees, scored by their arcs.

    Args:
        scores: ``(..., n, n)`` as [dependent, head] with the root arc on the diagonal, or ``(..., n, n + 1)``
            with the root in column 0, where a word's arc to itself is ignored.
        lengths: words in each sentence.
        mask: ``(..., n)``, False for padding words.
        projective: forbid crossing arcs. The root comes before the first word.
        single_root: exactly one word hangs from the root.
        labelled: the scores have one more, last, axis, and each arc takes one label from it.

    The compact form is CoNLL-U heads: 0 is the root, and words count from 1. Padding gets 0. With labels it is
    ``(..., n, 2)``, each word's head and label; gold may also be a tuple of the two.
    """

    _is_structure = True
    _stored_heads: Numbers | None = None  # see __setstate__

    def __init__(
        self,
        scores: Any,
        lengths: Any = None,
        *,
        mask: Any = None,
        projective: bool = False,
        single_root: bool = True,
        labelled: bool = False,
    ) -> None:
        self.labelled = bool(labelled)
        self._item = self._attach(scores, 3 if labelled else 2)
        n, cols, n_labels = (*self._item, 1)[:3]
        if n_labels == 0:
            raise ValueError("a labelled DepTree needs at least one label")
        if cols not in (n, n + 1):
            hint = "" if labelled else "; if the last axis holds labels, pass labelled=True"
            raise ValueError(
                f"DepTree needs scores of shape (..., n, n) or (..., n, n + 1), not (..., {n}, {cols}){hint}"
            )
        if n > (most := MAX_CHART_WORDS if projective else MAX_WORDS):
            raise ValueError(f"a {'projective ' * bool(projective)}DepTree takes at most {most} words, not {n}")
        self.projective, self.single_root = bool(projective), bool(single_root)
        self._priority = 0 if projective else 1
        if cols != n or labelled:
            given, words = self._literals.reshape(len(self._literals), n, cols, n_labels), np.arange(n)[:, None]
            square = given[:, words, root_column_positions(n)] if cols != n else given
            self._literals = np.ascontiguousarray(square).reshape(len(given), n, n * n_labels)
            if cols != n:
                self._ignore(given[:, words, words + 1])
        self._set_padding(lengths, mask, n)

    def to_networkx(
        self, words: Any = None, relations: Any = None, *, item: int | tuple[int, ...] | None = None
    ) -> Any:
        """One item's best tree, as a networkx graph with arcs from head to dependent. Node 0 is the root."""
        return self.solve(temperature=0.0).to_networkx(words, relations, item=item)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Version 0.1.0 had a third layout, packed=False, in which a word's row lists heads 0 to n without itself.
        if not vars(self).pop("packed", True):
            columns = column_labels(self._item[:2])
            self._stored_heads = columns + (columns > np.arange(len(columns))[:, None])

    @property
    def _rule(self) -> str:  # type: ignore[override]
        kind = f"{'projective ' if self.projective else ''}tree{' with a single root' if self.single_root else ''}"
        return f"the arcs form a {kind}"

    @property
    def _heads(self) -> Numbers:
        return _heads(self._item[:2]) if self._stored_heads is None else self._stored_heads

    @property
    def _labels(self) -> Numbers:  # type: ignore[override]
        """With labels: for each score, its head times the number of labels, plus its label."""
        if not self.labelled:
            return self._heads
        n, cols, n_labels = self._item
        codes: Numbers = self._heads[..., None] * n_labels + np.arange(n_labels, dtype=np.int32)
        return codes.reshape(n, cols * n_labels)

    def _compact(self, choices: Array) -> Array:
        if not self.labelled:
            return choices
        return library(choices).stack([choices // self._item[2], choices % self._item[2]], -1)

    def _gold(self, gold: Any) -> Gold:
        if not self.labelled:
            return super()._gold(gold)
        if isinstance(gold, tuple) and len(gold) == 2:
            xp, pair = in_one_library(gold, "gold heads and labels")
            if pair[0].shape != pair[1].shape:
                raise ValueError(f"gold heads and labels differ in shape: {[tuple(each.shape) for each in pair]}")
            gold = xp.stack(pair, -1)
        return labelled_gold(as_setting(gold, "gold"), self._slices, self._heads, self._item[2])

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        real = self._real(batch, self._literals.shape[1], settings) if settings else None
        cols = real.repeat(self._item[2], -1) if self.labelled and real is not None else real
        return Group(_oracle(self.projective, self.single_root), self._literals, row_mask=real, col_mask=cols)

    def _gold_fault(self, codes: Numbers, rows: list[int]) -> str:
        words, heads, n_labels = range(len(codes)), {}, codes.shape[1] // len(codes)
        for word in words:
            chosen = np.flatnonzero(codes[word])
            spoiled = codes[word, chosen] == INVALID
            if self.labelled and len(chosen) == n_labels and spoiled.all():
                return f"the label of word {rows[word] + 1} must be from 0 to {n_labels - 1}"
            if len(chosen) != 1 or spoiled.any():
                return f"the head of word {rows[word] + 1} must be 0 or another word of the sentence"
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
