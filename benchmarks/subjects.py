"""Every factor, with its usual shape and its peers, for the wide benchmark."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import peers
import programs
import scipy.optimize
import scipy.stats
import torch
from timing import Timed, both_passes, fastest
from workloads import Batch

import sparsemap as sm

BUDGET = 0.02  # seconds for each measurement, which is at least one call
N_TAGS, N_LABELS = 17, 10

SOLVING = ("solve", "backward", "loss")  # a peer without gradients stands beside all three with its solve alone
DECODING = ("argmax", "solve_map")

Timer = Callable[..., Timed | None]  # takes the batch of scores, and any extra scores


class Peer(NamedTuple):
    name: str
    operations: tuple[str, ...]
    time: Timer
    takes_tensors: bool = False


class Subject(NamedTuple):
    name: str
    build: Callable[..., sm.Factor]
    shapes: tuple[tuple[int, ...], ...]  # of one small item, a usual one, and one with ten times its scores
    peers: Sequence[Peer] = ()
    extra: tuple[int, ...] | None = None


def each_item(time_item: Timer, most: int = 4) -> Timer:
    """For peers without batches: the mean of the first few items stands for all."""

    def peer(scores: np.ndarray, *extra: np.ndarray) -> Timed | None:
        times = [time_item(item, *extra) for item in scores[:most]]
        return times[0] and Timed(len(scores) * float(np.mean([timed.seconds for timed in times])), None)

    return peer


def looped(function: Callable[[np.ndarray], Any]) -> Timer:
    return lambda scores: fastest(lambda: [function(item) for item in scores], BUDGET)


def as_batch(scores: np.ndarray, transitions: Any = None) -> Batch:
    return Batch("", scores, *(np.full(len(scores), size) for size in scores.shape[1:]), transitions)


def lpsmap(projective: bool = False) -> Peer:
    def time_item(scores: np.ndarray, *extra: np.ndarray) -> Timed | None:
        # It needs minutes for large flat or tied scores.
        if scores.size > 1000 and np.median(np.abs(scores)) < 0.1:
            return None
        return peers.lpsmap_factor(as_batch(scores[None], *extra), projective, BUDGET)

    return Peer("lp-sparsemap", (*SOLVING, "distribution"), each_item(time_item, 2))


def clarabel(program: Callable[[np.ndarray], programs.Program]) -> Peer:
    return Peer("Clarabel", SOLVING, each_item(lambda scores: peers.clarabel_time([program(scores)], 1)))


def torch_struct(distribution: str, k: int | None = None) -> Peer:
    def time(module: Any, scores: np.ndarray, *transitions: np.ndarray) -> Timed:
        potentials = torch.tensor(scores[:4], dtype=torch.float32)
        if transitions:
            potentials = potentials[:, 1:, :, None] + torch.tensor(transitions[0].T, dtype=torch.float32)
        potentials = potentials[..., None] if distribution == "TreeCRF" else potentials

        def decode() -> Any:
            # It writes to its input, which torch allows only for the result of an operation.
            made = getattr(module, distribution)(potentials.requires_grad_() * 1)
            return made.argmax if k is None else made.topk(k)

        timed = fastest(decode, BUDGET)
        return Timed(timed.seconds * len(scores) / len(potentials), None)

    return Peer("torch-struct", DECODING if k is None else ("topk",), peers.needs("torch_struct")(time), True)


def entmax(operation: str) -> Peer:
    def time(module: Any, scores: np.ndarray) -> Timed:
        tensor = torch.tensor(scores, requires_grad=operation == "loss")
        if operation == "backward":
            return both_passes(module.sparsemax, scores, budget=BUDGET)
        if operation == "solve":
            return fastest(lambda: module.sparsemax(tensor), BUDGET)
        gold = tensor.argmax(-1)
        return fastest(lambda: torch.autograd.grad(module.sparsemax_loss(tensor, gold).mean(), tensor), BUDGET)

    return Peer("entmax", (operation,), peers.needs("entmax")(time), True)


def square(n: int) -> tuple[tuple[int, ...], ...]:
    return (8, 8), (n, n), (round(n * 10**0.5),) * 2


def tenth(scores: Any) -> int:
    return max(1, scores.shape[-1] // 10)


def isotonic(scores: np.ndarray, backward: bool = False) -> np.ndarray:
    """Soft ranks. Their Jacobian takes each pool's mean away."""
    order, result = np.argsort(scores), np.empty_like(scores)
    pooled = scipy.optimize.isotonic_regression(scores[order] - np.arange(len(scores)))
    result[order] = scores[order] - pooled.x
    if backward:
        grad, sizes = scores[order], np.diff(pooled.blocks)
        result[order] = grad - np.repeat(np.add.reduceat(grad, pooled.blocks[:-1]) / sizes, sizes)
    return result


def best_few(scores: np.ndarray) -> Timed:
    def select() -> np.ndarray:
        chosen = np.zeros(scores.shape, np.int64)
        np.put_along_axis(chosen, np.argpartition(-scores, tenth(scores))[:, : tenth(scores)], 1, -1)
        return chosen * (scores > 0)

    return fastest(select, BUDGET)


def table(scores: Any) -> sm.Factor:
    """Two variables that prefer nearby states."""
    states = np.arange(scores.shape[-1] // 2)
    return sm.Table([scores[..., : len(states)], scores[..., len(states) :]], -0.1 * np.abs(states - states[:, None]))


def best_tenth(scores: np.ndarray) -> np.ndarray:
    return scores.argsort().argsort() >= len(scores) - tenth(scores)


@cache
def grid_edges(n: int) -> np.ndarray:
    """Each goes right or down."""
    nodes = np.arange(n * n).reshape(n, n)
    pairs = (nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])
    return np.concatenate([np.column_stack([tails.ravel(), heads.ravel()]) for tails, heads in pairs])


def grid_path(scores: Any) -> sm.Factor:
    return sm.Path(scores, grid_edges(math.isqrt(scores.shape[-1] // 2) + 1))


def sibling_tree(scores: Any) -> sm.Factor:
    siblings = 0.1 * np.sin(np.arange(scores.shape[-1] ** 3)).reshape((scores.shape[-1],) * 3)
    return sm.DepTree(scores, projective=True, siblings=siblings)


def integral_knapsack(scores: Any) -> sm.Factor:
    return sm.Knapsack(scores, 1 + np.arange(scores.shape[-1]) % 7, scores.shape[-1], integral=True)


VECTORS = (10,), (100,), (1000,)
SUBJECTS = [
    Subject(
        "tree",
        partial(sm.DepTree, single_root=False),
        square(25),
        [lpsmap(), Peer("ufal.chu_liu_edmonds", DECODING, lambda s: peers.ufal_heads(as_batch(s), BUDGET))],
    ),
    Subject(
        "projective tree",
        partial(sm.DepTree, projective=True),
        square(25),
        [lpsmap(True), torch_struct("DependencyCRF"), torch_struct("DependencyCRF", 5)],
    ),
    Subject("labelled tree", partial(sm.DepTree, labelled=True), tuple((*shape, N_LABELS) for shape in square(15))),
    Subject(
        "matching",
        sm.Matching,
        square(25),
        [
            clarabel(programs.matching),
            Peer("POT", SOLVING, each_item(lambda s: peers.pot_time(s, BUDGET))),
            Peer("SciPy", DECODING, looped(partial(scipy.optimize.linear_sum_assignment, maximize=True))),
        ],
    ),
    Subject("matching, budget", lambda s: sm.Matching(s, budget=s.shape[-1] // 3), square(25)),
    Subject(
        "sequence",
        sm.Sequence,
        ((8, N_TAGS), (25, N_TAGS), (250, N_TAGS)),
        [
            lpsmap(),
            Peer("pytorch-crf", DECODING, lambda s, t: peers.crf_tags(as_batch(s, t), BUDGET), True),
            torch_struct("LinearChainCRF", 5),
        ],
        (N_TAGS, N_TAGS),
    ),
    Subject(
        "budget",
        lambda s: sm.Budget(s, tenth(s)),
        VECTORS,
        [clarabel(lambda s: programs.budget(s, tenth(s))), Peer("NumPy", DECODING, best_few)],
    ),
    Subject("Xor", sm.Xor, VECTORS, [entmax(operation) for operation in SOLVING]),
    Subject("OrOut", sm.OrOut, VECTORS),
    Subject(
        "knapsack",
        lambda s: sm.Knapsack(s, 0.5, tenth(s)),
        VECTORS,
        [clarabel(lambda s: programs.budget(s, 2 * tenth(s)))],
    ),
    Subject("highlights", lambda s, t: sm.Highlights(s, t, s.shape[-1] // 2, True), ((10,), (51,), (512,)), (), ()),
    Subject(
        "ranking",
        sm.Ranking,
        ((10,), (50,), (500,)),
        [
            Peer("SciPy", ("solve", "loss"), looped(isotonic)),
            Peer("SciPy", ("backward",), looped(partial(isotonic, backward=True))),
            Peer("SciPy", DECODING, lambda s: fastest(lambda: scipy.stats.rankdata(s, "ordinal", axis=-1), BUDGET)),
        ],
    ),
    Subject("span tree", sm.SpanTree, square(25), [torch_struct("TreeCRF")]),
    Subject("alignment", sm.Alignment, square(25)),
    Subject("alignment, monotonic", partial(sm.Alignment, steps="monotonic"), ((12, 5), (50, 12), (160, 40))),
    Subject("alignment, band", partial(sm.Alignment, band=3), square(25)),
    Subject("path", grid_path, ((24,), (180,), (1740,))),
    Subject("transport", lambda s: sm.Transport(s, 2, 2 * s.shape[-2] / s.shape[-1]), square(25)),
    Subject("segments", sm.Segments, ((8, 3, 5), (25, 4, 5), (250, 4, 5)), (), (5, 5)),
    Subject("labelled spans", partial(sm.SpanTree, labelled=True), tuple((*shape, N_LABELS) for shape in square(15))),
    Subject("siblings", sibling_tree, square(12)),
    Subject("knapsack, integral", integral_knapsack, ((10,), (30,), (300,))),
    Subject("pairs", lambda s, w: sm.Pair(s[..., 0], s[..., 1], w), tuple((*n, 2) for n in VECTORS), (), ()),
    Subject("table", table, ((8,), (34,), (108,))),
    Subject("linear", lambda s: sm.Linear(s, np.tri(5, s.shape[-1], tenth(s)), upper=tenth(s)), VECTORS),
    Subject("custom, in Python", lambda s: sm.Custom(s, best_tenth, batch_dims=s.ndim - 1), VECTORS),
]
