"""Calls of the compiled kernels, on NumPy arrays whose rows lie along the last axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, item_name
from sparsemap._base.memory import empty
from sparsemap._ext.mappings.bounded import DISORDERED, BoundedJob
from sparsemap._ext.mappings.bounded_backward import BoundedGradientJob
from sparsemap._ext.mappings.entmax import EntmaxJob
from sparsemap._ext.mappings.entmax_backward import EntmaxBackwardJob
from sparsemap._ext.mappings.entmax_loss import LossGradientJob, LossJob
from sparsemap._ext.mappings.hinge import HingeJob
from sparsemap._ext.mappings.pooled import PooledJob
from sparsemap._ext.mappings.rowwise import RowJob
from sparsemap._ext.mappings.sparsemax_variants import TemperedJob, TopKJob
from sparsemap.errors import InfeasibleError

LOSSES = ("loss", "hinge")
POOLED = ("fusedmax", "oscarmax")
BOUNDED = ("constrained_softmax", "constrained_sparsemax")


def _aligned(array: Any) -> Any:
    return array if array is None or array.flags.aligned else array.copy()


def _one_per_row(rows: Numbers) -> Numbers:
    return np.zeros((*rows.shape[:-1], 1), rows.dtype)


def _check_alphas(alphas: Numbers) -> None:
    for extreme in (alphas.min(initial=1), alphas.max(initial=1)):
        if not 1 <= extreme < math.inf:
            raise ValueError(f"alpha must be finite and at least 1, not {extreme}")


def _bound(array: Numbers | None, number: float, scores: Numbers) -> Numbers:
    return np.array(min(max(number, -2), 2), scores.dtype) if array is None else array


def _raise_for_bounds(states: Numbers) -> None:
    firsts = states[..., :1].ravel()
    if firsts.min(initial=0) < 0:
        row = int(np.argmax(firsts < 0))
        item = item_name(row, states.shape[:-1])
        if firsts[row] == DISORDERED:
            raise ValueError(f"{item}the bounds must satisfy 0 <= lower <= upper")
        raise InfeasibleError(f"{item}over unmasked scores, lower must sum to at most 1 and upper to at least 1")


def forward(
    kind: str,
    settings: Sequence[float],
    scores: Numbers,
    mask: Numbers | None,
    first: Any,
    second: Any,
    threads: int,
) -> list[Numbers]:
    """The results of one kind of kernel. Arrays have the scores' rank and broadcast against them.

    ======== ============= ===================== ===================== =========================================
    kind     settings      first                 second                results
    ======== ============= ===================== ===================== =========================================
    entmax   alpha         or one for each row                         p
    tempered temperature   or one for each row                         p
    topk     k                                                         p
    POOLED   penalty                                                   p, each entry's group
    BOUNDED  lower, upper, or lower bounds       or upper bounds       p, each entry's state
             tolerance
    loss     alpha,        or one for each row   classes, or           p, losses, counts
             smoothing,                          probabilities
             ignored class
    hinge    margin        or one for each row   labels                gradient, losses, their slopes in the margin
    ======== ============= ===================== ===================== =========================================

    Only classes are smoothed, and their losses lack the regulariser of the smoothed target. The counts then say over
    how many classes it is spread, and are 0 in rows that have no finite loss. For probabilities they are the target's
    mass. Classes that get no gradient have -1 in place of a probability: all in an ignored row, and hidden ones where
    their gradient would not be 0 anyway.
    """
    scores, first, second = _aligned(scores), _aligned(first), _aligned(second)
    out = empty(scores.shape, scores.dtype)
    results = [out]
    job: RowJob
    if first is not None and kind in ("entmax", "loss"):
        _check_alphas(first)
    if kind == "entmax":
        job = EntmaxJob(scores, mask, out, settings[0], first)
    elif kind == "tempered":
        job = TemperedJob(scores, mask, out, settings[0], first)
    elif kind == "topk":
        job = TopKJob(scores, mask, out, int(settings[0]))
    elif kind in POOLED:
        results.append(empty(scores.shape, np.dtype(np.int32)))
        job = PooledJob(scores, mask, out, results[1], settings[0], kind == "fusedmax")
    elif kind in BOUNDED:
        results.append(empty(scores.shape, np.dtype(np.int8)))
        lower, upper = _bound(first, settings[0], scores), _bound(second, settings[1], scores)
        job = BoundedJob(scores, mask, out, lower, upper, results[1], kind == BOUNDED[0], settings[2])
    else:
        results += _one_per_row(scores), _one_per_row(scores)
        if kind == "loss":
            job = LossJob(scores, mask, out, results[1], results[2], settings[0], first, second, *settings[1:])
        else:
            job = HingeJob(scores, mask, out, results[1], results[2], settings[0], first, second)
    job.run_rows(threads)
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
    """The gradient of the scores, then those of `first` and `second` if they are `wanted`. A hinge needs no kernel.

    `extra` is the last result of `forward`, and `parameter` is `first`. For a loss, `parameter` is the target,
    `grad` is the gradient of the losses, and only that of the scores is on offer.
    """
    grad, parameter = _aligned(grad.astype(p.dtype, copy=False)), _aligned(parameter)
    out = empty(p.shape, p.dtype)
    results = [out]
    job: RowJob
    if kind == "loss":
        job = LossGradientJob(p, out, 1.0, grad, parameter, extra, settings[1])
    elif kind in BOUNDED:
        lower, upper = (empty(p.shape, p.dtype) if flag else None for flag in wanted)
        results += [bound for bound in (lower, upper) if bound is not None]
        job = BoundedGradientJob(p, out, grad, np.ascontiguousarray(extra), lower, upper, kind == BOUNDED[0])
    else:
        results += [_one_per_row(p)] if wanted[0] else []
        setting = settings[0] if kind in ("entmax", "tempered") else 2.0
        job = EntmaxBackwardJob(p, grad, out, kind == "tempered", setting, parameter, extra, *results[1:])
    job.run_rows(threads)
    return results


def total_loss(
    alpha: float, ignored: int, mean: bool, scores: Numbers, mask: Numbers | None, gold: Numbers, threads: int
) -> tuple[Numbers, Numbers, float]:
    """A loss of classes without smoothing, reduced: p as from `forward`, the sum or mean, and a row's weight in it."""
    out, losses = empty(scores.shape, scores.dtype), np.zeros(gold.shape)
    job = LossJob(_aligned(scores), mask, out, losses, None, alpha, None, _aligned(gold)[..., None], 0.0, ignored)
    job.run_rows(threads)
    weight = 1 / max(job.n_counted, 1) if mean else 1.0
    return out, np.array(job.total() * weight, scores.dtype), weight


def total_loss_gradient(scale: float, p: Numbers, gold: Numbers, threads: int) -> Numbers:
    out = empty(p.shape, p.dtype)
    LossGradientJob(p, out, scale, None, _aligned(gold)[..., None], None, 0.0).run_rows(threads)
    return out
