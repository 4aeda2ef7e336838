"""How the caller's arrays map to the core's two flat vectors for each item: scores and extra scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._base.memory import empty

MAX_SCORES = 2**27  # One item has at most this many, because positions are 32-bit.
SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)

Halves = tuple[Numbers | None, Numbers | None]  # The scores and the extra scores, contiguous and batch first.


class Layout:
    """The shape of each array without its batch axes. The first `n_scores` arrays are penalised, the rest extra."""

    def __init__(self, scores: tuple[Shape, ...], extras: tuple[Shape, ...]) -> None:
        self.shapes, self.n_scores = (*scores, *extras), len(scores)
        self._scores, self._extras = _Half(scores), _Half(extras) if extras else None
        self.size, self.joined_shape = self._scores.size, self._scores.shape
        self.total = self.size + (0 if self._extras is None else self._extras.size)
        check_size(self.total)

    def join(self, arrays: Sequence[Numbers | None], batch: Shape) -> Halves:
        """A missing array counts as zeros; a half that has none is None."""
        if self._extras is None:
            return self._scores.join(arrays, batch), None
        return self._scores.join(arrays, batch), self._extras.join(arrays[self.n_scores :], batch)

    def join_scores(self, arrays: Sequence[Numbers | None], batch: Shape) -> Numbers:
        joined = self._scores.join(arrays, batch)
        assert joined is not None
        return joined

    def split_scores(self, joined: Numbers, batch: Shape) -> list[Numbers]:
        return self._scores.split(joined, batch)

    def empty(self, batch: Shape, like: Halves) -> Halves:
        """In the higher precision of the two halves."""
        scores, extra = like
        double = (scores is not None and scores.itemsize == 8) or (extra is not None and extra.itemsize == 8)
        dtype = DOUBLE if double else SINGLE
        extras = None if self._extras is None else empty(batch + self._extras.shape, dtype)
        return empty(batch + self._scores.shape, dtype), extras

    def empty_scores(self, batch: Shape, like: Numbers) -> Numbers:
        return empty(batch + self._scores.shape, DOUBLE if like.itemsize == 8 else SINGLE)

    def split(self, halves: Halves, batch: Shape) -> list[Any]:
        if len(self.shapes) == 1:
            return [halves[0]]
        arrays = self._scores.split(halves[0], batch)
        return arrays + self._extras.split(halves[1], batch) if self._extras else arrays

    def locate(self, position: int) -> tuple[int, int]:
        """The array that holds a position of the joined vectors, and the flat index within it."""
        for which, shape in enumerate(self.shapes):
            if position < math.prod(shape):
                return which, position
            position -= math.prod(shape)
        raise IndexError(position)


layout_of = lru_cache(maxsize=256)(Layout)


def check_size(size: int) -> None:
    if size > MAX_SCORES:
        raise ValueError(f"one item has {size} scores, and the limit is {MAX_SCORES}")


class _Half:
    """Arrays end to end. A single one keeps its own shape, which saves copies and reshapes."""

    def __init__(self, shapes: tuple[Shape, ...]) -> None:
        self.size, self._pieces = 0, []
        for shape in shapes:
            self._pieces.append((self.size, self.size + math.prod(shape), shape))
            self.size += math.prod(shape)
        self._single = len(shapes) == 1
        self.shape = shapes[0] if self._single else (self.size,)

    def join(self, arrays: Sequence[Numbers | None], batch: Shape) -> Numbers | None:
        if self._single:
            array = arrays[0]
            if array is None:
                return None
            array = np.ascontiguousarray(array, SINGLE if array.itemsize <= 4 else DOUBLE)
            return array if array.flags.aligned else array.copy()
        arrays = arrays[: len(self._pieces)]
        sizes = [array.itemsize for array in arrays if array is not None]
        if not sizes:
            return None
        joined = empty(batch + self.shape, SINGLE if max(sizes) <= 4 else DOUBLE)
        for array, (start, end, _) in zip(arrays, self._pieces, strict=True):
            joined[..., start:end] = 0 if array is None else array.reshape((*batch, end - start))
        return joined

    def split(self, joined: Numbers | None, batch: Shape) -> list[Numbers]:
        assert joined is not None
        if self._single:
            return [joined]
        return [joined[..., start:end].copy().reshape(batch + shape) for start, end, shape in self._pieces]
