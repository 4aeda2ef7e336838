"""The losses of trees beside the log-partitions of dense CRFs: each with its gradient, in float32 on one thread."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import workloads
from peers import needs
from timing import Timed, add_device_option, device, fastest, milliseconds, use_device
from torch import Tensor

import sparsemap as sm

BUDGET = 0.15  # seconds for each cell
SIZES = ((32, 25), (16, 50), (8, 80), (4, 120))  # The sentences in a batch, and the words in each.
LOOSE = 0.01  # a `tol` that is enough for training


class Work(NamedTuple):
    kind: str
    name: str
    scores: dict[str, np.ndarray]  # by their stage of training, or their deviation
    lengths: np.ndarray


def tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None, device=device())


def with_gradient(loss: Callable[[Tensor], Tensor], scores: np.ndarray) -> Timed:
    """The result is the value and its gradient."""
    leaf = tensor(scores).requires_grad_()

    def step() -> tuple[Tensor, Tensor]:
        value = loss(leaf)
        return value.detach(), torch.autograd.grad(value, leaf)[0]

    return fastest(step, BUDGET)


def with_root(scores: np.ndarray) -> np.ndarray:
    """SuPar's layout, in which the root is word 0."""
    padded = np.pad(scores, ((0, 0), (1, 0), (1, 0)))
    padded[:, 1:, 0] = scores.diagonal(axis1=1, axis2=2)
    return padded


@needs("supar.structs")
def supar_time(structs: Any, kind: str, scores: np.ndarray, lengths: Tensor) -> Timed:
    crf = {"non-projective": structs.MatrixTree, "projective": structs.DependencyCRF, "spans": structs.ConstituencyCRF}
    scores = np.pad(scores, ((0, 0), (0, 1), (1, 0))) if kind == "spans" else with_root(scores)
    return with_gradient(lambda x: crf[kind](x, lengths).log_partition.sum(), scores)


@needs("torch_struct")
def torch_struct_time(structs: Any, kind: str, scores: np.ndarray, lengths: Tensor) -> Timed:
    if kind == "spans":
        return with_gradient(lambda x: structs.TreeCRF(x, lengths).partition.sum(), scores[..., None])
    crf = structs.DependencyCRF if kind == "projective" else structs.NonProjectiveDependencyCRF
    return with_gradient(lambda x: crf(x, lengths, multiroot=False).partition.sum(), scores.swapaxes(1, 2).copy())


def faster_peer(work: Work) -> tuple[str, float] | None:
    """A CRF's time does not depend on its scores, but for underflow. So it gets the flattest."""
    arguments = work.kind, next(iter(work.scores.values())), tensor(work.lengths)
    peers = {"SuPar": supar_time(*arguments), "torch-struct": torch_struct_time(*arguments)}
    times = [(name, timed.seconds) for name, timed in peers.items() if timed is not None]
    return min(times, key=lambda pair: pair[1], default=None)


BUILDERS: dict[str, Callable[..., sm.Factor]] = {
    "non-projective": sm.DepTree,
    "projective": partial(sm.DepTree, projective=True),
    "spans": sm.SpanTree,
}


def our_time(work: Work, scores: np.ndarray, tol: float | None = None) -> Timed:
    build, lengths = BUILDERS[work.kind], tensor(work.lengths)
    gold = build(tensor(np.random.default_rng(1).normal(size=scores.shape)), lengths).argmax()
    return with_gradient(lambda x: build(x, lengths).loss(gold, tol=tol), scores)


def random_works(kind: str, deviations: tuple[float, ...], sizes: Any = SIZES) -> Iterator[Work]:
    for batch, n in sizes:
        noise = np.random.default_rng(n).normal(size=(batch, n, n))
        scores = {f"deviation {deviation:g}": deviation * noise for deviation in deviations}
        yield Work(kind, f"{batch} of {n} words", scores, np.full(batch, n))


def works(batches: workloads.Workloads) -> Iterator[Work]:
    stages, lengths = {batch.stage: batch.scores for batch in batches.arcs}, batches.arcs[0].rows
    for kind in ("non-projective", "projective"):
        yield Work(kind, f"{len(lengths)} of {lengths.min()} to {lengths.max()} words", stages, lengths)
    yield from random_works("non-projective", (1, 4))
    yield from random_works("spans", (0.3, 1, 4))
    for kind in ("projective", "spans"):
        yield from random_works(kind, (0, 0.003, 0.03), [(1, 80)])


def tree_losses(batches: workloads.Workloads, kinds: list[str] | None = None) -> None:
    warnings.filterwarnings("ignore", module="supar|torch")
    print(
        f"| Trees | Batch | Scores | Ours, ms | Peer | Peer, ms | Ratio | With tol={LOOSE}, ms | Its loss is off by "
        "| Its marginals are off by |\n" + "|---" * 10 + "|"
    )
    for work in works(batches):
        if kinds and work.kind not in kinds:
            continue
        peer = faster_peer(work)
        for stage, scores in work.scores.items():
            exact, loose = our_time(work, scores), our_time(work, scores, LOOSE)
            cells = [work.kind, work.name, stage, milliseconds(exact.seconds), "not installed", "", ""]
            if peer is not None:
                cells[4:] = peer[0], milliseconds(peer[1]), f"{peer[1] / exact.seconds:.1f}"
            value, gradient = (float((a - b).abs().max()) for a, b in zip(exact.result, loose.result, strict=True))
            cells += [milliseconds(loose.seconds), f"{value:.0e}", f"{gradient * len(scores):.0e}"]
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BUILDERS, help="the trees to time")
    parser.add_argument("--workloads", type=Path, help="a folder with arcs.npz, tags.npz and alignments.npz")
    add_device_option(parser)
    args = parser.parse_args()
    use_device(args.device)
    tree_losses(workloads.load(args.workloads), args.only)
