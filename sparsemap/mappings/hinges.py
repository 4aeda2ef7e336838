"""Multilabel hinge losses, which are zero exactly when their mapping is uniform on the gold labels.

Each is a sum over pairs of labels. Once the gold scores are lowered by their margin, every term is the distance
from a gold label up to some other label, so one sort gives the sum.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsemap._arrays import Array, as_scores
from sparsemap.mappings._rows import Rows, cast, detached
from sparsemap.mappings.scaled import below_top, hourglass_temperature, quietly, temperature_of


def _sum_of_gaps(ranked: Array, gold_below: Array) -> Array:
    """Each gap between neighbours counts once for each pair that spans it, so no term is negative."""
    others_above = gold_below.shape[-1] - (gold_below[..., 1:] >= 0).cumsum(-1)
    return ((ranked[..., 1:] - ranked[..., :-1]) * gold_below[..., :-1] * others_above).sum(-1)[..., None]


def _distances_up(xp: Any, values: Array, gold: Array) -> Array:
    """The sum of max(values[j] - values[i], 0) over gold i and all j."""
    if xp is np:
        order = np.argsort(values, -1)
        gold_below = np.take_along_axis(gold, order, -1).cumsum(-1)
        return _sum_of_gaps(np.take_along_axis(values, order, -1), gold_below)
    ranked, order = values.detach().contiguous().sort(-1)
    gold = gold.gather(-1, order)
    gold_below = gold.cumsum(-1)
    # Differentiating the gaps would push tied labels apart, in whatever order the sort left them.
    n_below = xp.searchsorted(ranked, ranked).clamp(max=ranked.shape[-1] - 1)  # NaN is placed past the end
    n_above = ranked.shape[-1] - xp.searchsorted(ranked, ranked, right=True)
    slopes = (gold_below - gold.long()).gather(-1, n_below) - gold * n_above
    return _sum_of_gaps(ranked, gold_below) + (slopes * (values.gather(-1, order) - ranked)).sum(-1, keepdim=True)


def _hinge_losses(rows: Rows, target: Any, margin: Any) -> Array:
    """For each row, with the gold labels sharing this margin."""
    xp, target = rows.xp, rows.adopt(target, "target")
    if tuple(target.shape) != rows.shape:
        raise ValueError(f"target must have the shape of input, {rows.shape}, not {tuple(target.shape)}")
    scores, visible = below_top(rows), rows.visible()
    if not scores.shape[-1]:
        return scores.sum(-1)[..., None]
    wanted = rows.align(as_scores(target, "target")) > 0
    if rows.mask is not None:
        wanted = wanted & rows.mask
    gold = wanted & visible
    count = cast(gold.sum(-1)[..., None], scores.dtype)
    values = xp.where(gold, scores - margin / count.clip(min=1), scores)
    # Labels below all the gold ones add nothing, so they can all be moved to one finite value.
    lowest = xp.amin(xp.where(gold, detached(values), 0), -1)[..., None]
    values = xp.where(~gold & (values <= lowest), lowest - 1, values)
    losses = _distances_up(xp, values, gold)
    forbidden = (wanted & ~visible).any(-1) & visible.any(-1)
    return xp.where(forbidden[..., None], losses + math.inf, losses)


def sparsemax_hinge_loss(
    input: Array, target: Array, *, dim: int = -1, reduction: str = "mean", mask: Array = None
) -> Array:
    """The multilabel hinge loss of `sparsemax`. With P the gold labels and N the rest, it is

    ``sum(|x[i] - x[j]| for i < j in P) + sum(max(1 / |P| - (x[i] - x[j]), 0) for i in P for j in N)``.

    Labels lie along `dim`. `target` has the shape of `input`, and is positive or true for the gold labels.
    Masked labels are in neither set, and a row with no gold label has loss 0.
    """
    return sparsegen_lin_hinge_loss(input, target, 0.0, dim=dim, reduction=reduction, mask=mask)


def sparsegen_lin_hinge_loss(
    input: Array, target: Array, lam: float, *, dim: int = -1, reduction: str = "mean", mask: Array = None
) -> Array:
    """The hinge loss of `sparsegen_lin`: `sparsemax_hinge_loss` of ``input / (1 - lam)``."""
    rows, temperature = Rows(input, dim, mask), temperature_of(lam)
    with quietly(rows):
        return rows.reduce(_hinge_losses(rows, target, temperature) / temperature, reduction)


def sparsehourglass_hinge_loss(
    input: Array, target: Array, q: float = 1.0, *, dim: int = -1, reduction: str = "mean", mask: Array = None
) -> Array:
    """The hinge loss of `sparsehourglass`: `sparsemax_hinge_loss` with the margin divided by that mapping's scale."""
    rows = Rows(input, dim, mask)
    with quietly(rows):
        return rows.reduce(_hinge_losses(rows, target, hourglass_temperature(rows, rows.visible(), q)), reduction)
