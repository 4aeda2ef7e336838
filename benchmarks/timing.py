"""Timers, and the rows of the comparison tables."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from workloads import Batch

HEADER = "| Work | Scores | Ours, ms | Peer | Peer, ms | Ratio | Our error | Peer's error |\n" + "|---" * 8 + "|"


class Timed(NamedTuple):
    seconds: float
    result: Any


def fastest(call: Callable[[], Any], budget: float = 1.0) -> Timed:
    """The best time of as many calls as fit the budget in seconds, and at least one."""
    best, deadline = math.inf, time.perf_counter() + budget
    while best == math.inf or time.perf_counter() < deadline:
        start = time.perf_counter()
        result = call()
        best = min(best, time.perf_counter() - start)
    return Timed(best, result)


def both_passes(layer: Callable[..., torch.Tensor], *arrays: np.ndarray, budget: float = 1.0) -> Timed:
    """Forward and backward through a function of tensors. The result is its output."""
    inputs = [torch.tensor(array, requires_grad=True) for array in arrays]
    grad = torch.randn_like(inputs[0])

    def step() -> np.ndarray:
        output = layer(*inputs)
        torch.autograd.grad(output, inputs, grad)
        return output.detach().numpy()

    return fastest(step, budget)


def over_items(timed: Sequence[Timed]) -> Timed:
    return Timed(sum(one.seconds for one in timed), [one.result for one in timed])


def unpadded(timed: Timed, batch: Batch) -> Timed:
    return timed._replace(result=batch._replace(scores=timed.result).items())


def print_row(work: str, stage: str, ours: Timed, peer_name: str, peer: Timed | None, reference: Any = None) -> None:
    """Results and the reference hold one array for each item. A peer whose result is None solves another problem."""

    def error(timed: Timed) -> str:
        if reference is None or timed.result is None:
            return "n/a"
        return f"{max(np.abs(a - b).max() for a, b in zip(timed.result, reference, strict=True)):.0e}"

    cells = ["not installed", "", error(ours), ""]
    if peer is not None:
        cells = [milliseconds(peer.seconds), f"{peer.seconds / ours.seconds:.1f}", error(ours), error(peer)]
    print("| " + " | ".join([work, stage, milliseconds(ours.seconds), peer_name, *cells]) + " |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.3g}" if seconds < 0.1 else f"{1e3 * seconds:,.0f}"
