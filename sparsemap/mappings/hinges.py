"""Multilabel hinge losses, which are zero exactly when their mapping is uniform on the gold labels."""

from __future__ import annotations

import math

from sparsemap._base.arrays import Array, as_scores, cast, detached
from sparsemap.mappings._reduction import LossRows
from sparsemap.mappings.scaled import hourglass_temperatures, temperature_of


def _hinge_losses(rows: LossRows, target: Array, margin: float, margins: Array = None) -> Array:
    """For each row, with the gold labels sharing this margin, or else the row's own."""
    given = rows.adopt(target, "target")
    target = detached(as_scores(given, "target"))
    if tuple(target.shape) != rows.shape:
        raise ValueError(f"target must have the shape of input, {rows.shape}, not {tuple(target.shape)}")
    labels = rows.align(target)
    if target.dtype == given.dtype:  # whole numbers are never NaN
        rows.check_target(labels, -math.inf, "labels must not be NaN")
    if labels.dtype != rows.scores.dtype:
        labels = cast(labels > 0, rows.scores.dtype)
    return rows.solve("hinge", (margin,), margins, labels)[1]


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
    rows, temperature = LossRows(input, dim, mask, reduction), temperature_of(lam)
    with rows.quietly():
        losses = _hinge_losses(rows, target, temperature)
        return rows.reduce(losses if temperature == 1 else losses / temperature)


def sparsehourglass_hinge_loss(
    input: Array, target: Array, q: float = 1.0, *, dim: int = -1, reduction: str = "mean", mask: Array = None
) -> Array:
    """The hinge loss of `sparsehourglass`: `sparsemax_hinge_loss` with the margin divided by that mapping's scale."""
    rows = LossRows(input, dim, mask, reduction)
    with rows.quietly():
        return rows.reduce(_hinge_losses(rows, target, 1.0, hourglass_temperatures(rows, q)))
