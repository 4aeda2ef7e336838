"""How the caller's arrays map to the core's two flat vectors for each item: scores and extra scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsemap._arrays import Numbers, Shape, flatten_batch

Halves = tuple[Numbers | None, Numbers | None]


class Layout(NamedTuple):
    """The shape of each array without its batch axes. The first `n_scores` arrays are penalised, the rest extra."""

    shapes: tuple[Shape, ...]
    n_scores: int
    size: int
    extra_size: int

    @classmethod
    def of(cls, scores: Sequence[Shape], extras: Sequence[Shape]) -> Layout:
        return cls((*scores, *extras), len(scores), sum(map(math.prod, scores)), sum(map(math.prod, extras)))

    def join(self, arrays: Sequence[Numbers | None], batch: Shape) -> Halves:
        """A missing array counts as zeros; a half that has none is None."""
        n = self.n_scores
        return _join(arrays[:n], self.shapes[:n], batch), _join(arrays[n:], self.shapes[n:], batch)

    def empty(self, count: int, like: Halves) -> Halves:
        single = all(half is None or half.itemsize == 4 for half in like)
        dtype = np.float32 if single else np.float64
        extra = np.empty((count, self.extra_size), dtype) if len(self.shapes) > self.n_scores else None
        return np.empty((count, self.size), dtype), extra

    def split(self, halves: Halves, batch: Shape) -> list[Numbers]:
        arrays = []
        for half, shapes in zip(halves, (self.shapes[: self.n_scores], self.shapes[self.n_scores :]), strict=True):
            start = 0
            for shape in shapes:
                assert half is not None
                end = start + math.prod(shape)
                part = half if len(shapes) == 1 else half[:, start:end].copy()
                arrays.append(part.reshape(batch + shape))
                start = end
        return arrays

    def locate(self, position: int) -> tuple[int, int]:
        """The array that holds a position of the joined vectors, and the flat index within it."""
        for which, shape in enumerate(self.shapes):
            if position < math.prod(shape):
                return which, position
            position -= math.prod(shape)
        raise IndexError(position)


def _join(arrays: Sequence[Numbers | None], shapes: Sequence[Shape], batch: Shape) -> Numbers | None:
    sizes = [array.itemsize for array in arrays if array is not None]
    if not sizes:
        return None
    dtype = np.float32 if max(sizes) <= 4 else np.float64
    if len(arrays) == 1 and arrays[0] is not None:
        return flatten_batch(arrays[0], batch, dtype)
    joined = np.zeros((*batch, sum(map(math.prod, shapes))), dtype)
    start = 0
    for array, shape in zip(arrays, shapes, strict=True):
        end = start + math.prod(shape)
        if array is not None:
            joined[..., start:end] = array.reshape((*batch, end - start))
        start = end
    return flatten_batch(joined, batch, dtype)
