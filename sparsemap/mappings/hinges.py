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
    """A multilabel loss that is zero exactly when `sparsemax` is uniform on the gold labels.

    It asks that the gold labels have equal scores, and that each leads every other label by a margin. For a row `x`
    with `g` gold labels, the margin is `1 / g`, and the loss adds up two kinds of term:

    - `abs(x[i] - x[j])` for each pair of gold labels;
    - `max(1 / g - (x[i] - x[j]), 0)` for each gold label `i` and each other label `j`.

    Masked labels are in no pair, and a row with no gold label has loss 0. An unmasked gold label with a score of `-inf`
    gives an infinite loss. From Laha et al. (2018).

    Args:
        input: Scores, as an array or a tensor of any shape.
        target: Shaped like `input`. It is 1 or True for the gold labels, and 0 for the rest.
        dim: The axis of the labels.
        reduction: `"mean"` or `"sum"` over the rows, or `"none"`.
        mask: Booleans that broadcast to `input`, True where a label counts.

    Returns:
        A scalar, or with `reduction="none"` one loss for each row, shaped like `input` without `dim`.

    Raises:
        ValueError: If an unmasked entry of `target` is NaN. That cannot be checked on a GPU, under a `torch.func`
            transform such as `vmap`, or under a compiler or a tracer. There, the row's loss and gradient are NaN
            instead.

    Examples:
        The two gold scores differ by 0.5, and the second falls 0.25 short of its margin.

        >>> import sparsemap as sm
        >>> float(sm.sparsemax_hinge_loss([1.0, 0.5, 0.25], [1, 1, 0]))
        0.75
    """
    return sparsegen_lin_hinge_loss(input, target, 0.0, dim=dim, reduction=reduction, mask=mask)


def sparsegen_lin_hinge_loss(
    input: Array, target: Array, lam: float, *, dim: int = -1, reduction: str = "mean", mask: Array = None
) -> Array:
    """A multilabel loss that is zero exactly when `sparsegen_lin` is uniform on the gold labels.

    It is `sparsemax_hinge_loss` of `input / (1 - lam)`.

    Args:
        input: Scores, as an array or a tensor of any shape.
        target: Shaped like `input`. It is 1 or True for the gold labels, and 0 for the rest.
        lam: A number below 1, as in `sparsegen_lin`.
        dim: The axis of the labels.
        reduction: `"mean"` or `"sum"` over the rows, or `"none"`.
        mask: Booleans that broadcast to `input`, True where a label counts.

    Returns:
        A scalar, or with `reduction="none"` one loss for each row, shaped like `input` without `dim`.

    Examples:
        >>> import sparsemap as sm
        >>> float(sm.sparsegen_lin_hinge_loss([1.0, 0.5, 0.25], [1, 1, 0], lam=0.5))
        1.0
    """
    rows, temperature = LossRows(input, dim, mask, reduction), temperature_of(lam)
    with rows.quietly():
        losses = _hinge_losses(rows, target, temperature)
        return rows.reduce(losses if temperature == 1 else losses / temperature)


def sparsehourglass_hinge_loss(
    input: Array, target: Array, q: float = 1.0, *, dim: int = -1, reduction: str = "mean", mask: Array = None
) -> Array:
    """A multilabel loss that is zero exactly when `sparsehourglass` is uniform on the gold labels.

    It is `sparsemax_hinge_loss` with another margin. For a row `x` of `n` unmasked scores, the margin is multiplied by
    `(abs(sum(x)) + n * q) / (1 + n * q)`.

    Args:
        input: Scores, as an array or a tensor of any shape.
        target: Shaped like `input`. It is 1 or True for the gold labels, and 0 for the rest.
        q: A positive number, as in `sparsehourglass`.
        dim: The axis of the labels.
        reduction: `"mean"` or `"sum"` over the rows, or `"none"`.
        mask: Booleans that broadcast to `input`, True where a label counts.

    Returns:
        A scalar, or with `reduction="none"` one loss for each row, shaped like `input` without `dim`.

    Examples:
        These scores sum to 5, which doubles the margin to 2. The gold label leads the others by 1 and by 3.

        >>> import sparsemap as sm
        >>> round(float(sm.sparsehourglass_hinge_loss([3.0, 2.0, 0.0], [1, 0, 0])), 2)
        1.0
    """
    rows = LossRows(input, dim, mask, reduction)
    with rows.quietly():
        return rows.reduce(_hinge_losses(rows, target, 1.0, hourglass_temperatures(rows, q)))
