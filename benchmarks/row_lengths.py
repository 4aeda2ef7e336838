"""The mappings and their losses on one device, forward and backward in float32, for rows of 128 to 128,000 scores.

The peers are softmax, the `entmax` package and, on CUDA, `adasplash`. The time of a mapping that runs on the host
includes its copies there and back.
"""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

import numpy as np
import torch
from mappings import Work, losses, main_mappings, other_mappings, scores_of, seconds_of
from peers import needs
from timing import Timed, add_device_option, both_passes, device, milliseconds, on_cpu, use_device

import sparsemap as sm

LENGTHS = (128, 1024, 8192, 32_000, 128_000)
FUSED_ALPHAS = {"sparsemax": 2.0, "entmax15": 1.5, "entmax, alpha 1.3": 1.3}
NAMES = (
    *FUSED_ALPHAS,
    "entmax, learned alpha",
    "soft_topk",
    "constrained_sparsemax",
    "sparsemax_loss",
    "entmax15_loss",
    "entmax_loss, alpha 1.25",
)


@needs("adasplash")
def adasplash_time(adasplash: Any, scores: np.ndarray, alpha: float) -> Timed:
    """Its defaults take few steps, so the table gives its error."""
    return both_passes(partial(adasplash.triton_entmax, alpha=alpha), scores, budget=0.1)


def adasplash_cells(work: Work, scores: np.ndarray, ours: float) -> list[str]:
    if work.name not in FUSED_ALPHAS:
        return ["", "", ""]
    if device().type != "cuda":
        return ["needs CUDA", "", ""]
    if (timed := adasplash_time(scores, FUSED_ALPHAS[work.name])) is None:
        return ["not installed", "", ""]
    error = np.abs(timed.result - work.ours(scores.astype(float))).max()
    return [milliseconds(timed.seconds), f"{timed.seconds / ours:.1f}", f"{error:.0e}"]


def print_work(work: Work, scores: np.ndarray) -> None:
    ours = seconds_of(work.ours, scores)
    best = min((seconds_of(layer, scores) for layer in work.peers), default=None)
    cells = [work.name, f"{len(scores):,} by {scores.shape[1]:,}", milliseconds(ours)]
    cells += [milliseconds(seconds_of(work.dense, scores))]
    cells += ["", ""] if best is None else [milliseconds(best), f"{best / ours:.1f}"]
    print("| " + " | ".join([*cells, *adasplash_cells(work, scores, ours)]) + " |", flush=True)


def row_lengths() -> None:
    size = 2**18 if on_cpu() else 2**24  # A device needs large batches to be busy.
    sm.set_num_threads(1 if on_cpu() else None)
    print(f"Device: {torch.cuda.get_device_name(device()) if device().type == 'cuda' else device()}\n")
    peers = "Softmax or cross-entropy, ms | `entmax`, ms | Ratio | `adasplash`, ms | Ratio | Its error"
    print(f"| Work | Shape | Ours, ms | {peers} |\n" + "|---" * 9 + "|")
    for n in LENGTHS:
        scores = scores_of("normal", (size // n, n))
        for work in (*main_mappings(n), *other_mappings(*scores.shape), *losses(*scores.shape)):
            if work.name in NAMES:
                print_work(work, scores)
    sm.set_num_threads(None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_device_option(parser)
    use_device(parser.parse_args().device)
    row_lengths()
