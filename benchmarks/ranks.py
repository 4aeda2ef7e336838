"""Soft ranks, sorting and top-k in float32, forward and backward, beside torchsort and the `entmax` package."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from peers import needs
from timing import HEADER, Timed, both_passes, print_row, use_device

import sparsemap as sm

SCALES = (0.05, 1, 5)
OTHER_SHAPES = ((1, 1000), (4096, 20), (8, 100_000))
BUDGET = 0.2  # seconds for each figure


@needs("torchsort")
def torchsort_time(torchsort: Any, name: str, scores: np.ndarray, temperature: float) -> Timed:
    return both_passes(partial(getattr(torchsort, name), regularization_strength=temperature), scores, budget=BUDGET)


@needs("entmax")
def bisection_time(entmax: Any, scores: np.ndarray, k: int) -> Timed:
    """Float32 needs only about half of the default 50 bisections."""
    return both_passes(partial(entmax.budget_bisect, budget=k, n_iter=28), scores, budget=BUDGET)


def compare(work: str, scale: float, layer: Callable[..., Any], scores: np.ndarray, *peer: Any) -> None:
    """The reference for the errors is our own result in float64, which the tests check against other solvers."""
    ours, (rows, n) = both_passes(layer, scores, budget=BUDGET), scores.shape
    print_row(f"{work}, {rows:,} by {n:,}", f"deviation {scale:g}", ours, *peer, layer(scores.astype(float)))


def compare_all(shape: tuple[int, int], scale: float) -> None:
    """At temperature 1 a long row is one pool for ranks, and has none for sorting. The other one pools some."""
    scores, n = scale * np.random.default_rng(0).standard_normal(shape, np.float32), shape[1]
    for name, critical in (("soft_rank", 3 * scale / n), ("soft_sort", n / (3 * scale))):
        for temperature in (1.0, critical):
            peer = torchsort_time(name, scores, temperature)
            layer = partial(getattr(sm, name), temperature=temperature)
            compare(f"`{name}`, temperature {temperature:.2g}", scale, layer, scores, "torchsort", peer)
    peer = bisection_time(scores, k := n // 10)
    compare(f"`soft_topk`, k = {k:,}", scale, partial(sm.soft_topk, k=k), scores, "`entmax`", peer)


def ranks() -> None:
    sm.set_num_threads(1)
    print(HEADER)
    for scale in SCALES:
        compare_all((256, 1000), scale)
    for shape in OTHER_SHAPES:
        compare_all(shape, 1)
    sm.set_num_threads(None)


if __name__ == "__main__":
    use_device("cpu")
    ranks()
