"""The losses in torch operations, for devices other than the CPU. As in `_device`, a bad class gives NaN."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from sparsemap.mappings._device import entmax, sorted_entmax15, sorted_sparsemax
from sparsemap.mappings._entropy import regulariser
from sparsemap.mappings._jacobians import row_sum


def class_losses(scores: Tensor, order: Any, gold: Tensor, smoothing: float, ignored: int) -> tuple[Tensor, ...]:
    """The results of `EntmaxLoss`."""
    p, top = entmax(scores, order), scores.amax(-1, keepdim=True)
    gaps, empty, hidden, n = scores - top, top == -math.inf, scores == -math.inf, scores.shape[-1]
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


def quadratic_losses(scores: Tensor, order: float, gold: Tensor, ignored: int) -> tuple[Tensor, ...]:
    """The results of `QuadraticLoss`, from each score's height above the threshold."""
    scores = scores.masked_fill(gold == ignored, -math.inf)
    p, heights, top, zero = sorted_sparsemax(scores) if order == 1 else sorted_entmax15(scores)
    classes = gold.clamp(0, scores.shape[-1] - 1)
    gradient = p.scatter_add(-1, classes, zero.add(scores.gather(-1, classes) > -math.inf, alpha=-1))
    gold_heights = heights.gather(-1, classes)
    if order == 1:
        length = torch.linalg.vector_norm(gradient, dim=-1, keepdim=True)
        losses = torch.addcmul((-gold_heights).relu(), length, length, value=0.5)
    else:
        # A hidden score gives 0 * -inf. In a row that is NaN, so is the gold height.
        losses = ((p * heights).nansum(-1, keepdim=True).add(gold_heights, alpha=-3) + 4).relu() / 3
    return p, losses.masked_fill(classes != gold, math.nan), top == -math.inf, gradient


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
