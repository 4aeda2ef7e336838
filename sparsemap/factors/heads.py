"""The compact forms of dependency trees."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape, library
from sparsemap._base.tables import cached_if_small
from sparsemap._engine.forms import INVALID, MISSING, UNKNOWN, RowChoices, column_labels, stacked_pair


@cached_if_small
def _heads(shape: Shape, packed: bool) -> Numbers:
    columns, words = column_labels(shape), np.arange(shape[0])[:, None]
    if shape[0] != shape[1]:
        return columns
    heads = np.where(columns == words, 0, columns + 1) if packed else columns + (columns > words)
    return heads.astype(np.int32)


class Heads(RowChoices):
    """A tree, as the CoNLL-U head of each word: 0 is the root, and words count from 1.

    Square scores have the root arc on the diagonal, if they are `packed`. Otherwise a word's row lists the heads from
    0 to n without the word itself.
    """

    def __init__(self, parts_shape: Shape, single_root: bool, packed: bool) -> None:
        super().__init__(parts_shape)
        self.single_root, self.packed = single_root, packed

    def labels(self) -> Numbers:
        return _heads(self.parts_shape[:2], self.packed)

    def prune(self, gold: Numbers, real_rows: Callable[[], Numbers], scores: Numbers) -> None:
        """A word can hang neither from its known descendants, nor from a single root that another word has."""
        n, columns = self.parts_shape[:2]
        if not self.packed or not scores.size:
            return
        heads, real = gold.reshape(len(gold), n, -1)[..., 0], real_rows()[:, 0]
        unknown, attached = real & (heads == MISSING), real & (heads >= 1) & (heads <= n)
        words, arcs = np.arange(heads.size), scores.reshape(heads.size, columns, -1)
        tops = (words[::n, None] + np.where(attached, heads - 1, np.arange(n)).astype(np.intp)).ravel()
        for _ in range(n.bit_length()):
            tops = tops.take(tops)
        below = np.flatnonzero(unknown.take(tops) & attached.ravel())
        arcs[tops[below], below % n + columns - n] = -np.inf
        if self.single_root:
            rootless = np.flatnonzero(unknown & (real & (heads == 0)).any(1, keepdims=True))
            arcs[rootless, rootless % n if columns == n else 0] = -np.inf

    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        words, heads, n_labels = range(len(codes)), {}, codes.shape[1] // len(codes)
        for word in words:
            chosen = np.flatnonzero(codes[word])
            spoiled = codes[word, chosen] == INVALID
            if isinstance(self, LabelledHeads) and len(chosen) == n_labels and spoiled.all():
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
            return (
                f"{roots} words hang from the root; if some are padding pass lengths, and otherwise single_root=False"
            )
        return "it has crossing arcs, which projective=True forbids"

    def empty_row(self, row: int) -> str:
        return f"word {row + 1} has no allowed head"


class LabelledHeads(Heads):
    """A head and a label for each word. A word's choice is its head times the number of labels, plus its label."""

    hint = "; a tuple (heads, labels) will do too"

    @property
    def shape(self) -> Shape:
        return self.parts_shape[0], 2

    def labels(self) -> Numbers:
        n, columns, n_labels = self.parts_shape
        choices: Numbers = super().labels()[..., None] * n_labels + np.arange(n_labels, dtype=np.int32)
        return choices.reshape(n, columns * n_labels)

    def compact(self, choices: Array) -> Array:
        return library(choices).stack([choices // self.parts_shape[2], choices % self.parts_shape[2]], -1)

    def recognises(self, gold: Any, dense_ndim: int) -> bool:
        return isinstance(gold, tuple) or super().recognises(gold, dense_ndim)

    def gather(self, gold: Any) -> Any:
        return stacked_pair(gold, "gold heads and labels")

    def encode(self, gold: Numbers) -> Numbers:
        arcs, labels = self._apart(gold)
        chosen = labels == np.arange(self.parts_shape[2])
        otherwise = np.where(labels == MISSING, np.int8(UNKNOWN), np.int8(INVALID))
        # A bad head leaves its word without an arc, and a bad label spoils the arc, so the error can tell them apart.
        known = np.where(chosen.any(-1, keepdims=True), chosen, otherwise)
        rows = np.where((arcs == UNKNOWN).any(-2, keepdims=True) & (known == 1), np.int8(UNKNOWN), known)
        codes, places = (
            np.zeros((arcs.size, self.parts_shape[2]), np.int8),
            np.flatnonzero((arcs == 1) | (arcs == UNKNOWN)),
        )
        codes[places] = rows.reshape(-1, self.parts_shape[2])[places // self.parts_shape[1]]
        return codes.reshape(len(gold), math.prod(self.parts_shape))

    def closeness(self, gold: Numbers, codes: Numbers) -> Numbers:
        """A word that must change its head keeps its label, and the other way round."""
        arcs, labels = self._apart(gold)
        head = 1.0 * ((arcs == 1) | (arcs == UNKNOWN))
        label = (labels == np.arange(self.parts_shape[2])) | (labels == MISSING)
        scores: Numbers = head * label + (head + label) / (2 * self.parts_shape[0] + 1)
        return scores.reshape(len(gold), math.prod(scores.shape[1:]))

    def _apart(self, gold: Numbers) -> tuple[Numbers, Numbers]:
        """The codes of the arcs, as (items, words, columns, 1), and the labels, as (items, words, 1, 1)."""
        (n, columns, _), heads = self.parts_shape, gold[:, ::2].copy()
        arcs = Heads((n, columns), self.single_root, self.packed).encode(heads)
        return arcs.reshape(*heads.shape, columns, 1), gold[:, 1::2, None, None]
