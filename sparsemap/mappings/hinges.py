"""Multilabel hinge losses, which are zero exactly when their mapping is uniform on the gold labels.

Each is a sum over pairs of labels. Once the gold scores are lowered by their margin, every term is the distance
from a gold label up to some other label, so only the gold scores need sorting.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsemap._arrays import Array, as_scores, cast, take_along_rows
from sparsemap.mappings._rows import Rows
from sparsemap.mappings.scaled import hourglass_scale, temperature_of


def _lowest_first(xp: Any, values: Array, counts: Array) -> Array:
    """At least the lowest `counts` values of each row, in order."""
    if xp is np:
        return np.sort(values, -1)[..., : max(counts.max(initial=0), 1)]
    if xp.compiler.is_compiling():
        return values.sort(-1).values
    import sparsemap.mappings._torch as bridge

    return values.topk(max(bridge.upper_bound(counts, values.shape[-1]), 1), largest=False).values


def _count_below(xp: Any, ranked: Array, values: Array) -> Array:
    if xp is not np:
        return xp.searchsorted(ranked.detach().contiguous(), values.detach().contiguous())
    counts = np.empty(values.shape, np.intp)
    for row in np.ndindex(values.shape[:-1]):
        counts[row] = ranked[row].searchsorted(values[row])
    return counts


def _distances_up(xp: Any, values: Array, gold: Array, n_gold: Array) -> Array:
    """The sum of max(values[j] - values[i], 0) over gold i and all j, from terms that are never negative."""
    ranked = _lowest_first(xp, xp.where(gold, values, math.inf), n_gold)
    below = xp.minimum(_count_below(xp, ranked, values), n_gold)  # NaN is placed past the end
    ranked = xp.where(ranked == math.inf, 0, ranked)
    gaps = xp.concatenate([ranked[..., :1] * 0, ranked[..., 1:] - ranked[..., :-1]], -1)
    up_to_gold = (gaps * (xp.ones_like(gaps).cumsum(-1) - 1)).cumsum(-1)
    nearest = (below - 1).clip(min=0)
    distances = take_along_rows(up_to_gold, nearest) + cast(below, values.dtype) * (
        values - take_along_rows(ranked, nearest)
    )
    return distances.sum(-1)[..., None]


def _hinge_losses(rows: Rows, target: Any, margin: Any) -> Array:
    """For each row, with the gold labels sharing this margin."""
    xp, target = rows.xp, rows.adopt(target, "target")
    if tuple(target.shape) != rows.shape:
        raise ValueError(f"target must have the shape of input, {rows.shape}, not {tuple(target.shape)}")
    scores, visible = rows.below_top(), rows.visible()
    if not scores.shape[-1]:
        return scores.sum(-1)[..., None]
    wanted = rows.align(as_scores(target, "target")) > 0
    if rows.mask is not None:
        wanted = wanted & rows.mask
    gold = wanted & visible
    n_gold = gold.sum(-1)[..., None]
    values = scores - gold * (margin / cast(n_gold.clip(min=1), scores.dtype))
    # A hidden label adds nothing so long as it stays below the gold ones, but it must be finite.
    losses = _distances_up(xp, values.clip(min=xp.finfo(values.dtype).min), gold, n_gold)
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
    with rows.quietly():
        return rows.reduce(_hinge_losses(rows, target, temperature) / temperature, reduction)


def sparsehourglass_hinge_loss(
    input: Array, target: Array, q: float = 1.0, *, dim: int = -1, reduction: str = "mean", mask: Array = None
) -> Array:
    """The hinge loss of `sparsehourglass`: `sparsemax_hinge_loss` with the margin divided by that mapping's scale."""
    rows = Rows(input, dim, mask)
    with rows.quietly():
        return rows.reduce(_hinge_losses(rows, target, 1 / hourglass_scale(rows, rows.visible(), q)), reduction)
