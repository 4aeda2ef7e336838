"""Calls of the compiled kernels, on NumPy arrays whose rows lie along the last axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsemap._arrays import Numbers, item_name
from sparsemap._ext.bounded import DISORDERED, BoundedJob
from sparsemap._ext.entmax import EntmaxJob
from sparsemap._ext.entmax_backward import EntmaxBackwardJob
from sparsemap._ext.gradients import BoundedGradientJob, LossGradientJob
from sparsemap._ext.pooled import PooledJob
from sparsemap._ext.rowwise import RowJob
from sparsemap._memory import empty
from sparsemap._threads import pool
from sparsemap.errors import InfeasibleError

IGNORED = -100
POOLED = ("fusedmax", "oscarmax")
BOUNDED = ("constrained_softmax", "constrained_sparsemax")


def _empty(like: Numbers, dtype: type | None = None) -> Numbers:
    return empty(like.shape, like.dtype if dtype is None else np.dtype(dtype))


def _aligned(array: Numbers) -> Numbers:
    return array if array.flags.aligned else array.copy()


def _one_per_row(rows: Numbers) -> Numbers:
    return np.zeros((*rows.shape[:-1], 1), rows.dtype)


def _checked_alphas(alphas: Numbers) -> Numbers:
    for extreme in (alphas.min(initial=1), alphas.max(initial=1)):
        if not 1 <= extreme < math.inf:
            raise ValueError(f"alpha must be finite and at least 1, not {extreme}")
    return _aligned(alphas)


def _raise_for_bounds(states: Numbers) -> None:
    firsts = states[..., :1].ravel()
    if firsts.min(initial=0) < 0:
        row = int(np.argmax(firsts < 0))
        item = item_name(row, states.shape[:-1])
        if firsts[row] == DISORDERED:
            raise ValueError(f"{item}the bounds must satisfy 0 <= lower <= upper")
        raise InfeasibleError(f"{item}over unmasked scores, lower must sum to at most 1 and upper to at least 1")


def _checked_gold(gold: Numbers, n_classes: int) -> Numbers:
    if gold.max(initial=IGNORED) >= n_classes or ((gold < 0) & (gold != IGNORED)).any():
        raise ValueError(f"class targets must be at least 0 and below {n_classes}, or ignore_index")
    return _aligned(gold)


def forward(
    kind: str,
    settings: Sequence[float],
    scores: Numbers,
    mask: Numbers | None,
    first: Any,
    second: Any,
    threads: int,
) -> list[Numbers]:
    """The probabilities, then any other results. Arrays have the scores' rank and broadcast against them.

    ======= ================ ====================== ========================== ========================
    kind    settings         first                  second                     other results
    ======= ================ ====================== ========================== ========================
    entmax  alpha            or alpha for each row
    loss    alpha, smoothing or alpha for each row  gold class, or IGNORED     losses, counts
    topk    k
    POOLED  penalty                                                            each entry's group
    BOUNDED tolerance        lower bounds, or None  upper bounds, or None      each entry's state
    ======= ================ ====================== ========================== ========================

    The losses lack the regulariser of the smoothed target. With smoothing, the counts say over how many classes
    it is spread; they are 0 in rows that have no finite loss. Classes that get no gradient have -1 in place of a
    probability: all in an ignored row, and hidden ones where their gradient would not be 0 anyway.
    """
    scores, results = _aligned(scores), [_empty(scores)]
    job: RowJob
    if kind in ("entmax", "loss"):
        job = EntmaxJob(scores, mask, results[0], settings[0], None if first is None else _checked_alphas(first))
        if kind == "loss":
            results += [_one_per_row(scores), _one_per_row(scores)]
            job.add_loss(_checked_gold(second, scores.shape[-1]), settings[1], results[1], results[2])
    elif kind == "topk":
        job = EntmaxJob(scores, mask, results[0], 2.0, k=int(settings[0]))
    elif kind in POOLED:
        results.append(_empty(scores, np.int32))
        job = PooledJob(scores, mask, results[0], results[1], settings[0], kind == "fusedmax")
    else:
        results.append(_empty(scores, np.int8))
        lower, upper = (None if bound is None else _aligned(bound) for bound in (first, second))
        job = BoundedJob(scores, mask, results[0], lower, upper, results[1], kind == BOUNDED[0], settings[0])
    job.run_rows(threads, pool)
    if kind in BOUNDED:
        _raise_for_bounds(results[1])
    return results


def backward(
    kind: str,
    settings: Sequence[float],
    wanted: Sequence[bool],
    p: Numbers,
    grad: Numbers,
    extra: Any,
    parameter: Any,
    threads: int,
) -> list[Numbers]:
    """The gradient of the scores, then those of `first` and `second` if they are `wanted`.

    `extra` is the last result of `forward`, and `parameter` holds any alphas. For a loss, `parameter` is the gold,
    `grad` is the gradient of the losses, and only that of the scores is on offer.
    """
    grad, results = _aligned(grad.astype(p.dtype, copy=False)), [_empty(p)]
    job: RowJob
    if kind == "loss":
        job = LossGradientJob(p, results[0], grad, _aligned(parameter), extra, settings[1])
    elif kind in BOUNDED:
        lower, upper = (_empty(p) if flag else None for flag in wanted)
        results += [bound for bound in (lower, upper) if bound is not None]
        job = BoundedGradientJob(p, results[0], grad, np.ascontiguousarray(extra), lower, upper, kind == BOUNDED[0])
    elif kind == "entmax":
        results += [_one_per_row(p)] if wanted[0] else []
        alphas = None if parameter is None else _aligned(parameter)
        job = EntmaxBackwardJob(p, grad, results[0], settings[0], alphas, *results[1:])
    else:
        job = EntmaxBackwardJob(p, grad, results[0], 2.0, groups=extra)
    job.run_rows(threads, pool)
    return results
