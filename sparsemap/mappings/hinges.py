"""The multilabel hinge losses of Laha et al. (2018), which are zero when their mapping is uniform on the gold labels.

Each loss sums over the pairs of a gold label and another label. It is piecewise linear in the scores, so the forward
pass also finds its gradient, and the derivatives only scale that.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from sparsemap._backends.rows import Call, Mapping, Result, Saved
from sparsemap._base.arrays import Array, Numbers, as_scores, cast, detached
from sparsemap._ext.mappings.kernels import HingeJob
from sparsemap.mappings._jacobians import row_sum, zero_where
from sparsemap.mappings._reduction import LossRows
from sparsemap.mappings.scaled import hourglass_temperatures, temperature_of


class HingeLoss(Mapping):
    """The setting is the margin, unless the first parameter holds one for each row. The second holds the labels.

    The results are the losses' gradient in the scores, the losses, and their slopes in the margin.
    """

    results = Result("score", constant=True), Result("row"), Result("row", constant=True)
    saves_parameters = False

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        (margin,), scores, mask, margins, labels = call
        gradient, losses, slopes = results
        HingeJob(scores, mask, gradient, losses, slopes, margin, margins, labels).run_rows(threads)

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        return grads[1] * saved.output, grads[1] * saved.state if wanted[0] else None, None

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        losses = row_sum(saved.output * zero_where(saved.output == 0, scores))
        return None, losses if first is None else losses + first * saved.state, None

    def on_device(self, call: Call) -> Sequence[Array]:
        from sparsemap.mappings._device import masked_scores
        from sparsemap.mappings._device_losses import hinge_losses

        (margin,), _, mask, margins, labels = call
        labelled = labels > 0 if mask is None else (labels > 0) & mask
        return hinge_losses(masked_scores(call), margin if margins is None else margins, labelled)


HINGE_LOSS = HingeLoss("hinge")


def _hinge_losses(rows: LossRows, target: Array, margin: float, margins: Array = None) -> Array:
    """The loss of each row. Its gold labels share `margin`, or the row's own entry of `margins`."""
    given = rows.adopt(target, "target")
    target = detached(as_scores(given, "target"))
    if tuple(target.shape) != rows.shape:
        raise ValueError(f"target must have the shape of input, {rows.shape}, not {tuple(target.shape)}")
    labels = rows.align(target)
    if target.dtype == given.dtype:  # Whole numbers are never NaN.
        rows.check_target(labels, -math.inf, "labels must not be NaN")
    if labels.dtype != rows.scores.dtype:
        labels = cast(labels > 0, rows.scores.dtype)
    return rows.solve(HINGE_LOSS, (margin,), margins, labels)[1]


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
