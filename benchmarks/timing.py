"""Timers, the device that they wait for, and the rows of the comparison tables."""

from __future__ import annotations

import argparse
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from workloads import Batch

HEADER = "| Work | Scores | Ours, ms | Peer | Peer, ms | Ratio | Our error | Peer's error |\n" + "|---" * 8 + "|"

_device = torch.device("cpu")


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="where the tensors lie, such as cuda (default: %(default)s)")


def use_device(name: str) -> None:
    """The CPU is timed on one thread. Beside another device the host keeps all its cores, as it would in training."""
    global _device
    try:
        _device = torch.device(name)
        leaf = torch.zeros(1, device=_device, requires_grad=True)
        torch.autograd.grad(leaf.sin(), leaf, leaf)[0].item()  # Autograd imports modules on its first call.
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SystemExit(f"cannot use the device {name!r}: {error}") from None
    if on_cpu():
        torch.set_num_threads(1)


def device() -> torch.device:
    return _device


def on_cpu() -> bool:
    return _device.type == "cpu"


def synchronised_clock() -> float:
    """A device works on after a call returns, so the clock first waits for it."""
    if not on_cpu():
        torch.get_device_module(_device).synchronize(_device)
    return time.perf_counter()


class Timed(NamedTuple):
    seconds: float
    result: Any


def fastest(call: Callable[[], Any], budget: float = 1.0) -> Timed:
    """The best time of as many calls as fit the budget in seconds, and at least one.

    On a device, a first call is not timed, since it loads or compiles kernels. Copies to and from the host are timed.
    """
    if not on_cpu():
        call()
    best, deadline = math.inf, time.perf_counter() + budget
    while best == math.inf or time.perf_counter() < deadline:
        start = synchronised_clock()
        result = call()
        best = min(best, synchronised_clock() - start)
    return Timed(best, result)


def both_passes(layer: Callable[..., torch.Tensor], *arrays: np.ndarray, budget: float = 1.0) -> Timed:
    """Forward and backward through a function of tensors on the device. The result is its output."""
    inputs = [torch.tensor(array, device=_device, requires_grad=True) for array in arrays]
    grad = torch.randn_like(inputs[0])

    def step() -> torch.Tensor:
        output = layer(*inputs)
        torch.autograd.grad(output, inputs, grad)
        return output

    timed = fastest(step, budget)
    return timed._replace(result=timed.result.numpy(force=True))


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
