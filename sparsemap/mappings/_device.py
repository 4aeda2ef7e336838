"""Entmax and the losses in torch operations, for devices other than the CPU. The threshold comes from Newton's method.

Nothing here reads a tensor's values, so the host never waits, and the number of steps depends only on the rows' length
and precision, and on alpha if it is a number. For the same reason a bad alpha or class gives NaN, not an error.
`order` is alpha - 1: a number, or a tensor with one for each row. A gap is a score less the best of its row.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparsemap._backends.rows import Call
from sparsemap._ext.base.tolerances import DEVICE_LEAST_ORDER, DEVICE_NEAR_SOFTMAX
from sparsemap.mappings._entropy import regulariser
from sparsemap.mappings._jacobians import row_sum


class Solved(NamedTuple):
    p: Tensor
    gaps: Tensor
    empty: Tensor  # It is true for a row in which every score is -inf.


def masked_scores(call: Call) -> Tensor:
    scores: Tensor = call.scores
    return scores if call.mask is None else torch.where(call.mask, scores, -math.inf)


def entmax(scores: Tensor, order: Any, temperature: Any = None) -> Solved:
    """A temperature serves only orders up to 1."""
    top = scores.amax(-1, keepdim=True)
    gaps, empty, invalid = scores - top, top == -math.inf, ~(top < math.inf)
    if temperature is not None:
        gaps = gaps / temperature
    if isinstance(order, Tensor):
        invalid = invalid | ~((order >= 0) & (order < math.inf))
        p = torch.where(
            order > 1,
            _beyond_sparsemax(scores, order.clamp(min=1)),
            _up_to_sparsemax(gaps, order.clamp(DEVICE_LEAST_ORDER, 1)),
        )
    elif order > 1:
        p = _beyond_sparsemax(scores, order)
    else:
        p = _up_to_sparsemax(gaps, order) if order > 0 else gaps.exp()
    return Solved((p / row_sum(p).masked_fill(invalid, math.nan)).masked_fill(empty, 0), gaps, empty)


def _n_steps(scores: Tensor, order: float) -> int:
    """Enough Newton steps for the slowest rows known.

    At order 1, each step quarters the product of the surplus mass and the size of the support.
    """
    return 3 + math.ceil(order * (1.25 * math.log2(scores.shape[-1]) + (8 if scores.dtype == torch.float64 else 1)))


def _powers(rises: Tensor, order: Any) -> tuple[Tensor, Tensor]:
    """Probabilities and their slopes. A rise is order * (score - threshold), less 1 near softmax."""
    if isinstance(order, Tensor):
        near = order < DEVICE_NEAR_SOFTMAX
        bases = (rises + near).clamp(min=0)
        logs = torch.where(near, rises.clamp(min=-1).log1p(), bases.log())
    elif order < DEVICE_NEAR_SOFTMAX:
        bases, logs = (rises + 1).clamp(min=0), rises.clamp(min=-1).log1p()
    else:
        bases = rises.clamp(min=0)
        if order in (0.5, 1):
            return (bases, bases.sign()) if order == 1 else (bases * bases, bases)
        logs = bases.log()
    p = (logs / order).exp()
    return p, p / bases.clamp(min=torch.finfo(p.dtype).tiny)


def _up_to_sparsemax(gaps: Tensor, order: Any) -> Tensor:
    """Up to alpha 2, the mass raised to the order is convex in the threshold, so Newton steps cannot overshoot."""
    gaps, n_steps = gaps * order, _n_steps(gaps, 1 if isinstance(order, Tensor) else order)
    level = torch.zeros_like(gaps[..., :1]) - (order >= DEVICE_NEAR_SOFTMAX) * 1.0
    for step in range(n_steps):
        if step == n_steps - 2:
            # Measuring from the level so far lets the last steps be finer than its own rounding.
            gaps, level = gaps - level, torch.zeros_like(level)
        p, slopes = _powers(gaps - level, order)
        mass = row_sum(p)
        surplus = mass - 1 if isinstance(order, float) and order == 1 else -mass * (-order * mass.log()).expm1()
        level = level + surplus / row_sum(slopes)
    return _powers(gaps - level, order)[0]


def _beyond_sparsemax(scores: Tensor, order: Any) -> Tensor:
    """Beyond alpha 2, a probability is infinitely steep in the threshold as it leaves zero.

    So a binary search finds the lowest score of the support, and Newton's method then finds that score's probability.
    """
    ranked, n = scores.sort(-1, descending=True).values, scores.shape[-1]
    last, spare = ranked[..., :1], torch.ones_like(ranked[..., :1])
    rank = torch.zeros_like(last, dtype=torch.long)
    for bit in reversed(range((n - 1).bit_length())):
        trial = (rank + (1 << bit)).clamp(max=n - 1)
        pivot = ranked.gather(-1, trial)
        left = 1 - row_sum((order * (scores - pivot)).clamp(min=0) ** (1 / order))
        inside = left > 0
        rank, last, spare = trial.where(inside, rank), pivot.where(inside, last), left.where(inside, spare)
    rises, better, tied = (order * (scores - last)).clamp(min=0), scores > last, scores == last
    least = spare / row_sum(tied)
    for _ in range(_n_steps(scores, 0.5)):
        gap = least**order
        p = torch.where(better, (rises + gap) ** (1 / order), tied * least)
        slope = row_sum(torch.where(better, p / least * (gap / (rises + gap)), tied))
        least = torch.maximum(least - (row_sum(p) - 1) / slope, least / n**2)
    return torch.where(better, (rises + least**order) ** (1 / order), tied * least)


def keep_best(scores: Tensor, k: int) -> Tensor:
    """The scores with -inf for all but each row's k best. Ties go to the first."""
    least = scores.topk(min(k, scores.shape[-1]), -1).values[..., -1:]
    tied = scores == least
    surplus = tied & (tied.cumsum(-1) + row_sum(scores > least) > k)
    return scores.masked_fill((scores < least) | surplus, -math.inf)


def class_losses(scores: Tensor, order: Any, gold: Tensor, smoothing: float, ignored: int) -> tuple[Tensor, ...]:
    """The results of `EntmaxLoss`."""
    p, gaps, empty = entmax(scores, order)
    hidden, n = scores == -math.inf, scores.shape[-1]
    gold_gaps = gaps.gather(-1, gold.clamp(0, n - 1).expand(*p.shape[:-1], 1))
    losses = (row_sum(torch.where(p == 0, 0, p * gaps)) - regulariser(p, order) - gold_gaps).clamp(min=0)
    losses = losses.masked_fill((gold < 0) | (gold >= n), math.nan)
    idle, counts = empty | (gold == ignored), torch.zeros_like(losses)
    if smoothing:
        live = (losses < math.inf) & ~idle
        counts = torch.where(live, n - row_sum(hidden), counts)
        mean_gaps = row_sum(gaps.masked_fill(hidden, 0) / counts)  # A plain sum of huge gaps would overflow.
        losses = losses + torch.where(live, smoothing * (gold_gaps - mean_gaps), 0)
    return p.masked_fill(hidden | idle, -1), losses.masked_fill(idle, 0), counts


def _count_below(ranked: Tensor, scores: Tensor, leads: Tensor) -> Tensor:
    """How many of the ranked are below score + lead. The rounding error of that sum decides where they equal it."""
    sums = (scores + leads).contiguous()
    rounded_down = torch.where(scores.abs() >= leads, sums - scores < leads, sums - leads < scores)
    return torch.where(rounded_down, torch.searchsorted(ranked, sums, right=True), torch.searchsorted(ranked, sums))


def hinge_losses(scores: Tensor, margin: Any, labelled: Tensor) -> tuple[Tensor, ...]:
    """The results of `HingeLoss`. With the gold scores sorted, prefix sums give each label's sum over them."""
    n, top, gold = scores.shape[-1], scores.amax(-1, keepdim=True), labelled & (scores > -math.inf)
    n_gold = row_sum(gold).clamp(min=1).to(scores.dtype)
    leads = torch.where(gold, 0, margin / n_gold)
    ranked = torch.where(gold, scores, math.inf).contiguous().sort(-1).values
    below = _count_below(ranked, scores, leads).minimum(row_sum(gold))
    steps = ranked.diff() * torch.arange(1, n, device=scores.device)
    distances, nearest = torch.nn.functional.pad(steps.cumsum(-1), (1, 0)), (below - 1).clamp(min=0)
    excesses = distances.gather(-1, nearest) + below * ((scores - ranked.gather(-1, nearest)) + leads)
    losses = row_sum(torch.where(below > 0, excesses, 0)).masked_fill(row_sum(labelled & ~gold) > 0, math.inf)
    tallies = below.new_zeros((*below.shape[:-1], n + 1)).scatter_add(-1, below, torch.ones_like(below))
    above = n - tallies.cumsum(-1).gather(-1, below)
    gradient = (below - gold * above).to(scores.dtype)
    otherwise = torch.zeros_like(top).masked_fill(top != -math.inf, math.nan)
    results = gradient, losses, -row_sum(gold * gradient) / n_gold
    return tuple(torch.where(top.isfinite(), result, otherwise) for result in results)
