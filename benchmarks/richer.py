"""Segments, labelled spans and siblings beside SuPar's CRFs: a loss and its gradient, in float32 on one thread."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from peers import needs
from timing import Timed, fastest, milliseconds
from torch import Tensor

import sparsemap as sm

DEVIATIONS = (0.3, 1, 3, 10)
BUDGET = 0.3  # seconds for each cell


class Work(NamedTuple):
    name: str
    build: Callable[..., sm.Factor]
    shapes: list[tuple[int, ...]]  # Of the scores and any extra scores.
    peers: list[Callable[[], float | None]]  # Each gives its seconds for one item.


def loss_time(loss: Callable[..., Tensor], shapes: list[tuple[int, ...]], deviation: float = 1) -> Timed:
    torch.manual_seed(0)
    inputs = [(deviation * torch.randn(shape)).requires_grad_() for shape in shapes]
    return fastest(lambda: torch.autograd.grad(loss(*inputs), inputs), BUDGET)


def our_time(work: Work, deviation: float) -> float:
    torch.manual_seed(1)
    gold = work.build(*map(torch.randn, work.shapes)).argmax()
    return loss_time(lambda *inputs: work.build(*inputs).loss(gold), work.shapes, deviation).seconds / len(gold)


@needs("supar.structs")
def supar_time(structs: Any, name: str, build: Callable[..., Any], *shapes: tuple[int, ...]) -> float | None:
    """The log-partition alone, without gold's score. Release 1.1.4 has no semi-Markov CRF, and no labelled spans."""
    if not hasattr(structs, "SemiMarkovCRF"):
        return None
    crf = getattr(structs, name)
    return loss_time(lambda *inputs: build(crf, *inputs).log_partition.sum(), list(shapes)).seconds / shapes[0][0]


def banded_log_partition(scores: Tensor, transitions: Tensor) -> Tensor:
    """A semi-Markov CRF in plain torch. Unlike SuPar's, it looks only at the widths that are allowed."""
    rows, opened = scores.unbind(1), scores.new_zeros(len(scores), scores.shape[3])
    pending = torch.full_like(rows[0], -1e9)  # The segments that have started, by their last position.
    for row in rows:
        pending = torch.logaddexp(pending, opened[:, None] + row)
        ended, pending = pending[:, 0], torch.nn.functional.pad(pending[:, 1:], (0, 0, 0, 1), value=-1e9)
        opened = (ended[:, :, None] + transitions).logsumexp(1)
    return ended.logsumexp(1).sum()


def banded_time(shapes: list[tuple[int, ...]]) -> float:
    return loss_time(banded_log_partition, shapes).seconds / shapes[0][0]


def segments() -> Iterator[Work]:
    for batch, n, widths, k in ((32, 30, 8, 5), (16, 128, 8, 10), (4, 512, 16, 40)):
        shapes = [(batch, n, widths, k), (k, k)]
        # SuPar keeps n^2 k^2 / 2 numbers for each item, so its longest sequences go one at a time.
        square = (batch if n < 512 else 1, n, n, k)
        supar = partial(supar_time, "SemiMarkovCRF", lambda crf, *inputs: crf(*inputs), square, (k, k))
        name = f"segments: {n} positions, {widths} widths, {k} labels"
        yield Work(name, sm.Segments, shapes, [supar, partial(banded_time, shapes)])


def spans() -> Iterator[Work]:
    for batch, n, k in ((32, 20, 30), (16, 60, 100)):
        supar = partial(supar_time, "ConstituencyCRF", lambda crf, x: crf(x, label=True), (batch, n + 1, n + 1, k))
        for name, null_label in (("binary", None), ("n-ary", 0)):
            build = partial(sm.SpanTree, labelled=True, null_label=null_label)
            yield Work(f"spans, {name} gold: {n} words, {k} labels", build, [(batch, n, n, k)], [supar])


def second_order(arcs: Tensor, triples: Tensor) -> sm.DepTree:
    return sm.DepTree(arcs, projective=True, siblings=triples)


def siblings() -> Iterator[Work]:
    for batch, n in ((32, 20), (16, 60)):
        square, cube = (batch, n + 1, n + 1), (batch, n + 1, n + 1, n + 1)
        supar = partial(supar_time, "Dependency2oCRF", lambda crf, *inputs: crf(inputs), square, cube)
        yield Work(f"siblings: {n} words", second_order, [(batch, n, n + 1), (batch, n, n + 1, n + 1)], [supar])


FAMILIES = {"segments": segments, "spans": spans, "siblings": siblings}


def richer(families: list[str] | None = None) -> None:
    warnings.filterwarnings("ignore", module="supar")
    print("| Work | SuPar, ms | Banded CRF, ms | " + " | ".join(f"Ours at {each:g}" for each in DEVIATIONS) + " |")
    print("|---" * (3 + len(DEVIATIONS)) + "|")
    for work in (work for family in families or FAMILIES for work in FAMILIES[family]()):
        peers = [peer() for peer in work.peers]
        cells = [*("not installed" if seconds is None else milliseconds(seconds) for seconds in peers), ""][:2]
        for deviation in DEVIATIONS:
            ours = our_time(work, deviation)
            cells.append(milliseconds(ours) + ("" if peers[0] is None else f" ({peers[0] / ours:.1f})"))
        print("| " + " | ".join([work.name, *cells]) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FAMILIES, help="the structures to time")
    torch.set_num_threads(1)
    richer(parser.parse_args().only)
