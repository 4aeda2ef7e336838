"""Entmax and the losses in torch operations, for devices other than the CPU.

Nothing here reads a tensor's values, so the host never waits, and the number of steps depends only on the rows' length
and precision, and on alpha if it is a number. For the same reason a bad alpha or class gives NaN, not an error.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sparsemap.mappings._derivatives import row_sum
from sparsemap.mappings._entropy import regulariser
from sparsemap.mappings._kernels import LOSSES

KINDS = ("entmax", "tempered", "topk", "loss", "hinge")
NEAR_SOFTMAX = 0.125  # below this order the threshold is too far away to measure from
LEAST_ORDER = 1e-18  # as good as 0 in either precision


def _n_steps(scores: Tensor, order: float) -> int:
    """Enough for the slowest rows known. At order 1, each step quarters the surplus mass times the support's size."""
    return 3 + math.ceil(order * (1.25 * math.log2(scores.shape[-1]) + (8 if scores.dtype == torch.float64 else 1)))


def _powers(rises: Tensor, order: Any) -> tuple[Tensor, Tensor]:
    """Probabilities and their slopes. A rise is order * (score - threshold), less 1 near softmax."""
    if isinstance(order, Tensor):
        near = order < NEAR_SOFTMAX
        bases = (rises + near).clamp(min=0)
        logs = torch.where(near, rises.clamp(min=-1).log1p(), bases.log())
    elif order < NEAR_SOFTMAX:
        bases, logs = (rises + 1).clamp(min=0), rises.clamp(min=-1).log1p()
    else:
        bases = rises.clamp(min=0)
        if order in (0.5, 1):
            return (bases, bases.sign()) if order == 1 else (bases * bases, bases)
        logs = bases.log()
    p = (logs / order).exp()
    return p, p / bases.clamp(min=torch.finfo(p.dtype).tiny)


def _gentle(gaps: Tensor, order: Any) -> Tensor:
    """Alpha up to 2. The mass raised to the order is convex in the threshold, so Newton steps cannot overshoot."""
    gaps, n_steps = gaps * order, _n_steps(gaps, 1 if isinstance(order, Tensor) else order)
    level = torch.zeros_like(gaps[..., :1]) - (order >= NEAR_SOFTMAX) * 1.0
    for step in range(n_steps):
        if step == n_steps - 2:
            # Measuring from the level so far lets the last steps be finer than its own rounding.
            gaps, level = gaps - level, torch.zeros_like(level)
        p, slopes = _powers(gaps - level, order)
        mass = row_sum(p)
        surplus = mass - 1 if isinstance(order, float) and order == 1 else -mass * (-order * mass.log()).expm1()
        level = level + surplus / row_sum(slopes)
    return _powers(gaps - level, order)[0]


def _steep(scores: Tensor, order: Any) -> Tensor:
    """Alpha beyond 2, as in steep.pyx: find the last score of the support, then its probability."""
    ranked, n = scores.sort(-1, descending=True).values, scores.shape[-1]
    last, spare = ranked[..., :1], torch.ones_like(ranked[..., :1])
    rank = torch.zeros_like(last, dtype=torch.long)
    for bit in reversed(range((n - 1).bit_length())):
        trial = (rank + (1 << bit)).clamp(max=n - 1)
        pivot = ranked.gather(-1, trial)
        left = 1 - row_sum((order * (scores - pivot)).clamp(min=0) ** (1 / order))
        rank, last, spare = (torch.where(left > 0, *pair) for pair in ((trial, rank), (pivot, last), (left, spare)))
    rises, better, tied = (order * (scores - last)).clamp(min=0), scores > last, scores == last
    least = spare / row_sum(tied)
    for _ in range(_n_steps(scores, 0.5)):
        gap = least**order
        p = torch.where(better, (rises + gap) ** (1 / order), tied * least)
        slope = row_sum(torch.where(better, p / least * (gap / (rises + gap)), tied))
        least = torch.maximum(least - (row_sum(p) - 1) / slope, least / n**2)
    return torch.where(better, (rises + least**order) ** (1 / order), tied * least)


def _keep_best(scores: Tensor, k: int) -> Tensor:
    """Ties go to the first."""
    least = scores.topk(min(k, scores.shape[-1]), -1).values[..., -1:]
    tied = scores == least
    surplus = tied & (tied.cumsum(-1) + row_sum(scores > least) > k)
    return scores.masked_fill((scores < least) | surplus, -math.inf)


def _loss_results(
    p: Tensor, gaps: Tensor, order: Any, gold: Tensor, hidden: Tensor, empty: Tensor, smoothing: float, ignored: float
) -> tuple[Tensor, ...]:
    n = p.shape[-1]
    gold_gaps = gaps.gather(-1, gold.clamp(0, n - 1).expand(*p.shape[:-1], 1))
    losses = (row_sum(torch.where(p == 0, 0, p * gaps)) - regulariser(p, order) - gold_gaps).clamp(min=0)
    losses = losses.masked_fill((gold < 0) | (gold >= n), math.nan)
    idle, counts = empty | (gold == int(ignored)), torch.zeros_like(losses)
    if smoothing:
        live = (losses < math.inf) & ~idle
        counts = torch.where(live, n - row_sum(hidden), counts)
        mean_gaps = row_sum(gaps.masked_fill(hidden, 0) / counts)  # the plain sum of several fills would overflow
        losses = losses + torch.where(live, smoothing * (gold_gaps - mean_gaps), 0)
    return p.masked_fill(hidden | idle, -1), losses.masked_fill(idle, 0), counts


def _count_below(ranked: Tensor, scores: Tensor, leads: Tensor) -> Tensor:
    """How many of the ranked are below score + lead. The rounding error of that sum decides where they equal it."""
    sums = (scores + leads).contiguous()
    rounded_down = torch.where(scores.abs() >= leads, sums - scores < leads, sums - leads < scores)
    return torch.where(rounded_down, torch.searchsorted(ranked, sums, right=True), torch.searchsorted(ranked, sums))


def _hinge_results(scores: Tensor, margin: Any, wanted: Tensor, top: Tensor) -> tuple[Tensor, ...]:
    """As `compare_by_rank` in hinge.pyx."""
    n, gold = scores.shape[-1], wanted & (scores > -math.inf)
    n_gold = row_sum(gold).clamp(min=1).to(scores.dtype)
    leads = torch.where(gold, 0, margin / n_gold)
    ranked = torch.where(gold, scores, math.inf).contiguous().sort(-1).values
    below = _count_below(ranked, scores, leads).minimum(row_sum(gold))
    steps = ranked.diff() * torch.arange(1, n, device=scores.device)
    distances, nearest = torch.nn.functional.pad(steps.cumsum(-1), (1, 0)), (below - 1).clamp(min=0)
    excesses = distances.gather(-1, nearest) + below * ((scores - ranked.gather(-1, nearest)) + leads)
    losses = row_sum(torch.where(below > 0, excesses, 0)).masked_fill(row_sum(wanted & ~gold) > 0, math.inf)
    tallies = below.new_zeros((*below.shape[:-1], n + 1)).scatter_add(-1, below, torch.ones_like(below))
    above = n - tallies.cumsum(-1).gather(-1, below)
    gradient = (below - gold * above).to(scores.dtype)
    otherwise = torch.zeros_like(top).masked_fill(top != -math.inf, math.nan)
    results = gradient, losses, -row_sum(gold * gradient) / n_gold
    return tuple(torch.where(top.isfinite(), result, otherwise) for result in results)


def forward(
    kind: str, settings: Sequence[float], scores: Tensor, mask: Any, first: Any, second: Any
) -> tuple[Tensor, ...]:
    """Like `_kernels.forward`, except that a loss takes only classes."""
    if not scores.shape[-1]:
        return (scores.clone(), row_sum(scores), row_sum(scores)) if kind in LOSSES else (scores.clone(),)
    if mask is not None:
        scores = torch.where(mask, scores, -math.inf)
    parameter: Any = settings[0] if first is None else first
    if kind == "topk":
        scores, parameter = _keep_best(scores, int(parameter)), 2.0
    top = scores.amax(-1, keepdim=True)
    gaps, empty = scores - top, top == -math.inf
    if kind == "hinge":
        wanted = (second > 0) if mask is None else (second > 0) & mask
        return _hinge_results(scores, parameter, wanted.expand_as(scores), top)
    if kind == "tempered":
        gaps, parameter = gaps / parameter, 2.0
    invalid, order = ~(top < math.inf), parameter - 1
    if isinstance(order, Tensor):
        order = order.to(scores.dtype)
        invalid = invalid | ~((order >= 0) & (order < math.inf))
        p = torch.where(order > 1, _steep(scores, order.clamp(min=1)), _gentle(gaps, order.clamp(LEAST_ORDER, 1)))
    else:
        p = _steep(scores, order) if order > 1 else _gentle(gaps, order) if order else gaps.exp()
    p = p / row_sum(p).masked_fill(invalid, math.nan)
    if kind == "loss":
        return _loss_results(p, gaps, order, second, scores == -math.inf, empty, settings[1], settings[2])
    return (p.masked_fill(empty, 0),)
