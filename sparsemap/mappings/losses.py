"""Fenchel-Young losses of the entmax family, called like ``torch.nn.functional.cross_entropy``."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsemap._base.arrays import Array, as_scores, cast, detached, take_along_rows
from sparsemap.mappings._entropy import regulariser, regulariser_terms
from sparsemap.mappings._numbers import finite_number, integer
from sparsemap.mappings._reduction import LossRows
from sparsemap.mappings._rows import Rows
from sparsemap.mappings.tsallis import split_alpha

TARGET_ROUNDING = 1e-6  # a probability such as 1 - sum(others) may fall this far below zero in float32


def _holds_classes(rows: Rows, target: Array) -> bool:
    dtype = target.dtype
    if rows.xp is np:
        return bool(dtype.kind in "iu")
    return not (dtype.is_floating_point or dtype.is_complex or dtype == rows.xp.bool)


def _order(rows: Rows, alpha: float, alphas: Array) -> Any:
    return alpha - 1 if alphas is None else cast(alphas - 1, rows.scores.dtype)


def _class_losses(rows: Rows, gold: Array, alpha: float, alphas: Array, smoothing: float, ignored: int) -> Array:
    _, losses, counts = rows.solve("loss", (alpha, smoothing, ignored), alphas, gold)
    if smoothing == 0:
        return losses
    # The smoothed target has only two values, so its regulariser needs no sum over the classes.
    order, share = _order(rows, alpha, alphas), smoothing / counts.clip(min=1)
    terms = regulariser_terms(share + (1 - smoothing), order) + (counts - 1) * regulariser_terms(share, order)
    return _not_negative(losses + rows.xp.where(counts > 0, terms, 0))


def _probability_losses(rows: Rows, target: Array, alpha: float, alphas: Array, smoothing: float) -> Array:
    """The kernel serves the usual case, where only the scores need derivatives."""
    if smoothing:
        visible = rows.visible()
        share = smoothing / rows.count(visible)
        target = (1 - smoothing) * target + (share if visible is None else visible * share)
    if alphas is None and rows.at_hand(target) and not getattr(target, "requires_grad", False):
        return rows.solve("loss", (alpha, 0.0, -1), None, target)[1]
    return _from_best_class(rows, target, alpha, alphas)


def _from_best_class(rows: Rows, target: Array, alpha: float, alphas: Array) -> Array:
    """The best class's loss plus the difference that the target makes: differentiable in all, on any device."""
    xp, target = rows.xp, rows.zero_unless(rows.mask, target)
    scores = rows.scores if rows.mask is None else xp.where(rows.mask, rows.scores, -math.inf)
    if not scores.shape[-1]:
        return scores.sum(-1)[..., None]
    best, visible = detached(scores).argmax(-1)[..., None], scores != -math.inf
    terms = take_along_rows(scores, best) - scores + rows.solve("loss", (alpha, 0.0, -1), alphas, best)[1]
    forbidden, target = ((target > 0) & ~visible).any(-1) & visible.any(-1), xp.where(visible, target, 0)
    mass = target.sum(-1)[..., None]
    losses = mass * regulariser(target / xp.where(mass == 0, 1, mass), _order(rows, alpha, alphas))
    counted = visible & ((terms != math.inf) | (target > 0))  # the gap between two finite scores can overflow
    losses = _not_negative(losses + (target * xp.where(counted, terms, 0)).sum(-1)[..., None])
    return xp.where(forbidden[..., None], losses + math.inf, losses)


def _not_negative(losses: Array) -> Array:
    """Removes rounding errors below zero from the value, and leaves its derivatives alone."""
    return losses - detached(losses).clip(max=0)


def entmax_loss(
    input: Array,
    target: Array,
    alpha: float | Array,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    mask: Array = None,
) -> Array:
    """The Fenchel-Young loss of `entmax`: convex, with gradient ``entmax(input) - target``, and zero if they are equal.

    Classes lie along axis 1 of `input`, or along its only axis. `target` holds either integer classes, without
    that axis, or probabilities in the shape of `input`. Rows whose class is `ignore_index` are left out of the mean.
    `label_smoothing` moves that share of the target to the uniform distribution over the unmasked classes.
    `alpha` and `mask` broadcast to `input`, as in `entmax`.
    """
    input = as_scores(input, "input")
    if input.ndim == 0:
        raise ValueError("input must have an axis of classes")
    rows = LossRows(input, min(input.ndim - 1, 1), mask, reduction)
    smoothing = finite_number(label_smoothing, "label_smoothing")
    if not 0 <= smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {smoothing}")
    alpha, alphas = split_alpha(rows, alpha)
    target = rows.adopt(target, "target")
    classes = _holds_classes(rows, target)
    expected = rows.scores.shape[:-1] if classes else rows.shape
    if target.shape != expected:
        held = "classes" if classes else "probabilities"
        raise ValueError(f"a target of {held} must have shape {tuple(expected)}, not {tuple(target.shape)}")
    if not classes:
        target = rows.align(cast(as_scores(target, "target"), rows.scores.dtype))
        rows.check_target(target, -TARGET_ROUNDING, "probabilities must be neither negative nor NaN")
        with rows.quietly():
            return rows.reduce(_probability_losses(rows, target, alpha, alphas, smoothing))
    gold, ignored = cast(target, rows.xp.int64), integer(ignore_index, "ignore_index")
    if not smoothing and alphas is None and reduction != "none" and rows.at_hand(gold):
        return rows.total_loss(alpha, ignored, gold)
    with rows.quietly():
        losses = _class_losses(rows, gold[..., None], alpha, alphas, smoothing, ignored)
        return rows.reduce(losses, gold != ignored)


def sparsemax_loss(
    input: Array,
    target: Array,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    mask: Array = None,
) -> Array:
    """`entmax_loss` at alpha 2: ``(|target - input|^2 - |sparsemax(input) - input|^2) / 2``."""
    return entmax_loss(
        input, target, 2.0, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing, mask=mask
    )


def entmax15_loss(
    input: Array,
    target: Array,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    mask: Array = None,
) -> Array:
    """`entmax_loss` at alpha 1.5."""
    return entmax_loss(
        input, target, 1.5, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing, mask=mask
    )
