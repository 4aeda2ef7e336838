"""Every factor, with its usual shape and its peers, for the wide benchmark."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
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

Peer = Callable[..., Timed | None]  # takes the batch of scores, and any extra scores


class Subject(NamedTuple):
    name: str
    build: Callable[..., sm.Factor]
    shapes: tuple[tuple[int, ...], ...]  # of one small item, a usual one, and one with ten times its scores
    peers: dict[str, tuple[str, Peer]] = {}  # noqa: RUF012
    extra: tuple[int, ...] | None = None


def each_item(time_item: Callable[..., Timed | None], most: int = 4) -> Peer:
    """For peers without batches: the mean of the first few items stands for all."""

    def peer(scores: np.ndarray, *extra: np.ndarray) -> Timed | None:
        times = [time_item(item, *extra) for item in scores[:most]]
        return times[0] and Timed(len(scores) * float(np.mean([timed.seconds for timed in times])), None)

    return peer


def looped(function: Callable[[np.ndarray], Any]) -> Peer:
    return lambda scores: fastest(lambda: [function(item) for item in scores], BUDGET)


def as_batch(scores: np.ndarray, transitions: Any = None) -> Batch:
    return Batch("", scores, *(np.full(len(scores), size) for size in scores.shape[1:]), transitions)


def lpsmap(projective: bool = False) -> tuple[str, Peer]:
    def time_item(scores: np.ndarray, *extra: np.ndarray) -> Timed | None:
        # It needs minutes for large flat or tied scores.
        if scores.size > 1000 and np.median(np.abs(scores)) < 0.1:
            return None
        return peers.lpsmap_factor(as_batch(scores[None], *extra), projective, BUDGET)

    return "lp-sparsemap", each_item(time_item, 2)


def clarabel(program: Callable[[np.ndarray], programs.Program]) -> tuple[str, Peer]:
    return "Clarabel", each_item(lambda scores: peers.clarabel_time([program(scores)], 1))


def torch_struct(distribution: str, k: int | None = None) -> tuple[str, Peer]:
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

    return "torch-struct", peers.needs("torch_struct")(time)


def square(n: int) -> tuple[tuple[int, ...], ...]:
    return (8, 8), (n, n), (round(n * 10**0.5),) * 2


def tenth(scores: Any) -> int:
    return max(1, scores.shape[-1] // 10)


def isotonic(scores: np.ndarray) -> np.ndarray:
    order, ranks = np.argsort(scores), np.empty_like(scores)
    ranks[order] = scores[order] - scipy.optimize.isotonic_regression(scores[order] - np.arange(len(scores))).x
    return ranks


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


VECTORS = (10,), (100,), (1000,)
SUBJECTS = [
    Subject(
        "tree",
        partial(sm.DepTree, single_root=False),
        square(25),
        {"marginals": lpsmap(), "argmax": ("ufal.chu_liu_edmonds", lambda s: peers.ufal_heads(as_batch(s), BUDGET))},
    ),
    Subject(
        "projective tree",
        partial(sm.DepTree, projective=True),
        square(25),
        {"marginals": lpsmap(True), "argmax": torch_struct("DependencyCRF"), "topk": torch_struct("DependencyCRF", 5)},
    ),
    Subject("labelled tree", partial(sm.DepTree, labelled=True), tuple((*shape, N_LABELS) for shape in square(15))),
    Subject(
        "matching",
        sm.Matching,
        square(25),
        {
            "marginals": clarabel(programs.matching),
            "argmax": ("SciPy", looped(partial(scipy.optimize.linear_sum_assignment, maximize=True))),
        },
    ),
    Subject("matching, budget", lambda s: sm.Matching(s, budget=s.shape[-1] // 3), square(25)),
    Subject(
        "sequence",
        sm.Sequence,
        ((8, N_TAGS), (25, N_TAGS), (250, N_TAGS)),
        {
            "marginals": lpsmap(),
            "argmax": ("pytorch-crf", lambda s, t: peers.crf_tags(as_batch(s, t), BUDGET)),
            "topk": torch_struct("LinearChainCRF", 5),
        },
        (N_TAGS, N_TAGS),
    ),
    Subject(
        "budget",
        lambda s: sm.Budget(s, tenth(s)),
        VECTORS,
        {"marginals": clarabel(lambda s: programs.budget(s, tenth(s))), "argmax": ("NumPy", best_few)},
    ),
    Subject(
        "Xor",
        sm.Xor,
        VECTORS,
        {"marginals": ("entmax", peers.needs("entmax")(lambda m, s: both_passes(m.sparsemax, s, budget=BUDGET)))},
    ),
    Subject("OrOut", sm.OrOut, VECTORS),
    Subject(
        "knapsack",
        lambda s: sm.Knapsack(s, 0.5, tenth(s)),
        VECTORS,
        {"marginals": clarabel(lambda s: programs.budget(s, 2 * tenth(s)))},
    ),
    Subject("highlights", lambda s, t: sm.Highlights(s, t, s.shape[-1] // 2, True), ((10,), (51,), (512,)), {}, ()),
    Subject(
        "ranking",
        sm.Ranking,
        ((10,), (50,), (500,)),
        {
            "marginals": ("SciPy", looped(isotonic)),
            "argmax": ("SciPy", lambda s: fastest(lambda: scipy.stats.rankdata(s, "ordinal", axis=-1), BUDGET)),
        },
    ),
    Subject("span tree", sm.SpanTree, square(25), {"argmax": torch_struct("TreeCRF")}),
    Subject("alignment", sm.Alignment, square(25)),
    Subject("pairs", lambda s, w: sm.Pair(s[..., 0], s[..., 1], w), tuple((*n, 2) for n in VECTORS), {}, ()),
    Subject("table", table, ((8,), (34,), (108,))),
    Subject("linear", lambda s: sm.Linear(s, np.tri(5, s.shape[-1], tenth(s)), upper=tenth(s)), VECTORS),
    Subject("custom, in Python", lambda s: sm.Custom(s, best_tenth, batch_dims=s.ndim - 1), VECTORS),
]
