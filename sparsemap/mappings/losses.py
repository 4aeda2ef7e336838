"""Fenchel-Young losses of the entmax family, called like ``torch.nn.functional.cross_entropy``.

With p the entmax of the scores x and R its regulariser, the loss for a target q is ``<x, p - q> - R(p) + R(q)``. Its
gradient in x is ``p - q`` (Blondel et al., 2020). Label smoothing follows Peters and Martins (2021).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsemap._backends.rows import Call, Mapping, Result, Saved, Total
from sparsemap._base.arrays import Array, Numbers, as_scores, cast, detached, library, take_along_rows
from sparsemap._base.memory import empty
from sparsemap._ext.base.tolerances import TARGET_ROUNDING
from sparsemap._ext.mappings.kernels import LossGradientJob, LossJob
from sparsemap.mappings._entropy import regulariser, regulariser_slope, regulariser_terms
from sparsemap.mappings._jacobians import may_differentiate, row_sum, zero_where
from sparsemap.mappings._numbers import finite_number, integer
from sparsemap.mappings._reduction import LossRows
from sparsemap.mappings._rows import Rows
from sparsemap.mappings.tsallis import ENTMAX, check_alphas, order_of, split_alpha


class EntmaxLoss(Mapping):
    """The settings are alpha, the label smoothing and the ignored class. The results are p, the losses and counts.

    The first parameter may hold an alpha for each row. The second is the target: classes, or constant probabilities.

    Only classes are smoothed, and their losses lack the regulariser of the smoothed target. The counts then say over
    how many classes it is spread, and are 0 in rows that have no finite loss. For probabilities they are the target's
    mass. Classes that get no gradient have -1 in place of a probability: all in an ignored row, and hidden ones where
    their gradient would not be 0 anyway.
    """

    results = Result("score"), Result("row"), Result("row", constant=True)

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        (alpha, smoothing, ignored), scores, mask, alphas, target = call
        p, losses, counts = results
        check_alphas(alphas)
        LossJob(scores, mask, p, losses, counts, alpha, alphas, target, smoothing, ignored).run_rows(threads)

    def backward(self, saved: Saved, grad: Numbers, gradients: Sequence[Any], threads: int) -> None:
        (_, smoothing, _), p, counts, _, target = saved
        LossGradientJob(p, gradients[0], 1.0, grad, target, counts, smoothing).run_rows(threads)

    def grad_for_kernel(self, grads: Sequence[Array], wanted: Sequence[bool]) -> Array:
        """The kernel goes only from the losses to the scores. In a second derivative, p has a gradient too."""
        return grads[1] if grads[0] is None and not wanted[0] else None

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        hidden, p, gradient = _loss_gradient(saved)
        scores = alpha = None
        if grads[0] is not None:
            scores, alpha, _ = ENTMAX.vjp(saved._replace(output=p), grads, wanted)
        if grads[1] is not None:
            scores = _added(scores, (grads[1] * gradient).masked_fill(hidden, 0))
            if wanted[0]:
                alpha = _added(alpha, -grads[1] * regulariser_slope(p, cast(saved.first - 1, p.dtype)))
        return scores, alpha, None

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        hidden, p, gradient = _loss_gradient(saved)
        losses = row_sum(gradient * zero_where(hidden | ((gradient == 0) & (p == 0)), scores))
        if first is not None:
            losses = losses - first * regulariser_slope(p, cast(saved.first - 1, p.dtype))
        return *ENTMAX.jvp(saved._replace(output=p), scores, first, None), losses, None

    def on_device(self, call: Call) -> Sequence[Array]:
        """The target always holds classes here, because `_probability_losses` reduces probabilities to a class."""
        from sparsemap.mappings._device import masked_scores
        from sparsemap.mappings._device_losses import class_losses

        (alpha, smoothing, ignored), scores, _, alphas, gold = call
        return class_losses(masked_scores(call), order_of(alpha, alphas, scores.dtype), gold, smoothing, int(ignored))


class QuadraticLoss(Mapping):
    """The losses of unsmoothed classes at alpha 2 or 1.5, in the form that needs the fewest operations on a device.

    The settings are alpha and the ignored class, and the second parameter holds the classes. The results are p, the
    losses, which rows are ignored or empty, and the gradient. The caller must set the losses of those rows to 0.
    """

    results = Result("score"), Result("row"), Result("row", "bool", constant=True), Result("score", constant=True)
    saves_parameters = False

    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        """This serves a program that was traced on a device and is run on the CPU."""
        (alpha, ignored), (p, losses, idle, gradient) = call.settings, results
        saved = Saved((alpha, 0.0, ignored), p, np.zeros_like(losses), None, call.second)
        ENTMAX_LOSS.forward(call._replace(settings=saved.settings), (p, losses, saved.state), threads)
        ENTMAX_LOSS.backward(saved, np.ones_like(losses), (gradient,), threads)
        idle[...] = ~p.clip(min=0, out=p).any(-1, keepdims=True)

    def grad_for_kernel(self, grads: Sequence[Array], wanted: Sequence[bool]) -> None:
        return None

    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        scores = None if grads[0] is None else ENTMAX.vjp(saved, grads, wanted)[0]
        return scores if grads[1] is None else _added(scores, grads[1] * self._gradient(saved)), None, None

    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        losses = row_sum(self._gradient(saved) * zero_where((saved.state == 0) & (saved.output == 0), scores))
        return *ENTMAX.jvp(saved, scores, None, None), losses, None, None

    def _gradient(self, saved: Saved) -> Array:
        """It is p less a constant, so it takes its derivatives from p."""
        return saved.state + (saved.output - saved.output.detach()) if may_differentiate(saved.output) else saved.state

    def on_device(self, call: Call) -> Sequence[Array]:
        from sparsemap.mappings._device import masked_scores
        from sparsemap.mappings._device_losses import quadratic_losses

        return quadratic_losses(masked_scores(call), call.settings[0] - 1, call.second, int(call.settings[1]))


ENTMAX_LOSS, QUADRATIC_LOSS = EntmaxLoss("loss"), QuadraticLoss("quadratic_loss")


class TotalEntmaxLoss(Total):
    """The sum or mean of the losses of unsmoothed classes. `forward` sets the weight that each row has in it."""

    def __init__(self, alpha: float, mean: bool, ignored: int) -> None:
        self.alpha, self.mean, self.ignored, self.weight = alpha, mean, ignored, 1.0

    def forward(self, scores: Numbers, mask: Any, gold: Numbers, threads: int) -> tuple[Numbers, Numbers]:
        p, losses = empty(scores.shape, scores.dtype), np.zeros(gold.shape)
        job = LossJob(scores, mask, p, losses, None, self.alpha, None, gold[..., None], 0.0, self.ignored)
        job.run_rows(threads)
        if self.mean:
            self.weight = 1 / max(job.n_counted, 1)
        return p, np.array(job.total() * self.weight, scores.dtype)

    def backward(self, output: Numbers, gold: Numbers, grad: float, threads: int) -> Numbers:
        gradient = empty(output.shape, output.dtype)
        LossGradientJob(output, gradient, grad * self.weight, None, gold[..., None], None, 0.0).run_rows(threads)
        return gradient

    def vjp(self, output: Array, gold: Array, grads: Sequence[Array]) -> Array:
        saved = Saved((self.alpha, 0.0, self.ignored), output, output.new_ones(()), None, gold[..., None])
        grad = None if grads[1] is None else grads[1] * self.weight
        return ENTMAX_LOSS.vjp(saved, (grads[0], grad), (False, False))[0]


def _loss_gradient(saved: Saved) -> tuple[Array, Array, Array]:
    """The classes that get no gradient, p with zeros for those, and the losses' gradient in the scores."""
    (_, smoothing, _), marked, counts, _, target = saved
    torch, hidden = library(marked), marked < 0
    p = marked.masked_fill(hidden, 0)
    if target.is_floating_point():
        return hidden, p, counts * p - target.masked_fill(hidden, 0)
    is_gold, share = torch.arange(p.shape[-1], device=p.device) == target, smoothing / counts.clamp(min=1)
    return hidden, p, p - torch.where(is_gold, share + (1 - smoothing), share)


def _added(total: Array, term: Array) -> Array:
    return term if total is None else total + term


def _holds_classes(rows: Rows, target: Array) -> bool:
    dtype = target.dtype
    if rows.xp is np:
        return bool(dtype.kind in "iu")
    return not (dtype.is_floating_point or dtype.is_complex or dtype == rows.xp.bool)


def _class_losses(rows: Rows, gold: Array, alpha: float, alphas: Array, smoothing: float, ignored: int) -> Array:
    if alphas is None and alpha in (1.5, 2) and not smoothing and not rows.backend.on_host(rows.scores):
        _, losses, idle, _ = rows.solve(QUADRATIC_LOSS, (alpha, ignored), None, gold)
        return losses.masked_fill(idle, 0)
    _, losses, counts = rows.solve(ENTMAX_LOSS, (alpha, smoothing, ignored), alphas, gold)
    if smoothing == 0:
        return losses
    # The smoothed target has only two values, so its regulariser needs no sum over the classes.
    order, share = order_of(alpha, alphas, rows.scores.dtype), smoothing / counts.clip(min=1)
    terms = regulariser_terms(share + (1 - smoothing), order) + (counts - 1) * regulariser_terms(share, order)
    return _not_negative(losses + rows.xp.where(counts > 0, terms, 0))


def _probability_losses(rows: Rows, target: Array, alpha: float, alphas: Array, smoothing: float) -> Array:
    """The kernel serves the usual case, where only the scores need derivatives."""
    if smoothing:
        visible = rows.visible()
        share = smoothing / rows.count(visible)
        target = (1 - smoothing) * target + (share if visible is None else visible * share)
    if alphas is None and rows.can_read(target) and not getattr(target, "requires_grad", False):
        return rows.solve(ENTMAX_LOSS, (alpha, 0.0, -1), None, target)[1]
    return _from_best_class(rows, target, alpha, alphas)


def _from_best_class(rows: Rows, target: Array, alpha: float, alphas: Array) -> Array:
    """The best class's loss plus the difference that the target makes: differentiable in all, on any device."""
    xp, target = rows.xp, rows.zero_unless(rows.mask, target)
    scores = rows.scores if rows.mask is None else xp.where(rows.mask, rows.scores, -math.inf)
    if not scores.shape[-1]:
        return scores.sum(-1)[..., None]
    best, visible = detached(scores).argmax(-1)[..., None], scores != -math.inf
    terms = take_along_rows(scores, best) - scores + rows.solve(ENTMAX_LOSS, (alpha, 0.0, -1), alphas, best)[1]
    forbidden, target = ((target > 0) & ~visible).any(-1) & visible.any(-1), xp.where(visible, target, 0)
    mass = target.sum(-1)[..., None]
    losses = mass * regulariser(target / xp.where(mass == 0, 1, mass), order_of(alpha, alphas, rows.scores.dtype))
    counted = visible & ((terms != math.inf) | (target > 0))  # Two finite scores can differ by infinity.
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
    """The loss that goes with `entmax`, as cross-entropy goes with softmax.

    It is a *Fenchel-Young loss* (Blondel et al., 2020). That means it is convex in the scores, its gradient is
    `entmax(input) - target`, and it is zero exactly when those two are equal. Unlike the negative logarithm of entmax,
    it stays finite when the gold class gets probability zero.

    Call it like `torch.nn.functional.cross_entropy`, with the classes along axis 1. A *row* is the scores of all
    classes for one prediction. It differs from `cross_entropy` in these ways:

    - It takes a `mask`. A row whose classes are all masked or `-inf` has loss 0, and still counts in the mean. In any
      other row, a gold class that is masked or `-inf` gives an infinite loss.
    - Label smoothing spreads only over the classes that are neither masked nor `-inf`, so the loss stays finite. A very
      low score such as `-1e9` does get a share, which makes the loss huge.
    - At alpha 1 the loss is the Kullback-Leibler divergence. For a target of probabilities, or a smoothed one, that is
      the cross-entropy minus the target's entropy.
    - If a row's target sums to `s` over the unmasked classes, its loss is `s` times that of the normalised target.
    - A mean over no rows is 0, not NaN.

    Args:
        input: Scores of shape `(classes,)`, `(batch, classes)` or `(batch, classes, ...)`.
        target: Integer classes, shaped like `input` without its class axis, or probabilities shaped like `input`.
        alpha: A number from 1 up, or an array of them that broadcasts to `input` and has length 1 along the class axis.
            The loss is differentiable in a tensor of alphas.
        ignore_index: A class that marks rows to skip. They have loss 0, and the mean does not count them.
        reduction: `"mean"` or `"sum"` over the rows, or `"none"`.
        label_smoothing: The share of the target, from 0 to 1, that is spread evenly over the classes.
        mask: Booleans that broadcast to `input`, True where a class counts.

    Returns:
        A scalar, or with `reduction="none"` one loss for each row, shaped like `input` without its class axis.

    Raises:
        ValueError: If a class is out of range, or an unmasked target probability is negative or NaN. Probabilities
            cannot be checked on a GPU, under a `torch.func` transform such as `vmap`, or under a compiler or a tracer.
            There, a bad row's loss and gradient are NaN instead.

    Examples:
        The gold class gets 0.64 from entmax, so its gradient is 0.64 - 1.

        >>> import torch
        >>> import sparsemap as sm
        >>> scores = torch.tensor([[1.0, 0.6, -1.0]], requires_grad=True)
        >>> loss = sm.entmax_loss(scores, torch.tensor([0]), alpha=1.5)
        >>> round(loss.item(), 3)
        0.219
        >>> loss.backward()
        >>> [round(entry, 2) for entry in scores.grad[0, :2].tolist()]
        [-0.36, 0.36]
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
    if not smoothing and alphas is None and reduction != "none" and rows.can_read(gold):
        loss = TotalEntmaxLoss(alpha, reduction == "mean", ignored)
        return rows.typed(rows.backend.total(loss, rows.scores, rows.mask, gold))
    gold = gold[..., None]
    with rows.quietly():
        losses = _class_losses(rows, gold, alpha, alphas, smoothing, ignored)
        return rows.reduce(losses, gold != ignored if reduction == "mean" else None)


def sparsemax_loss(
    input: Array,
    target: Array,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    mask: Array = None,
) -> Array:
    """The loss that goes with `sparsemax`, as cross-entropy goes with softmax.

    Its gradient is `sparsemax(input) - target`. It is zero once the gold class leads every other by at least 1. With
    the target as probabilities, a row's loss is
    `(sum((target - input) ** 2) - sum((sparsemax(input) - input) ** 2)) / 2`.

    This is `entmax_loss` at alpha 2. See there for errors, and for how it differs from `cross_entropy`.

    Args:
        input: Scores of shape `(classes,)`, `(batch, classes)` or `(batch, classes, ...)`.
        target: Integer classes, shaped like `input` without its class axis, or probabilities shaped like `input`.
        ignore_index: A class that marks rows to skip. They have loss 0, and the mean does not count them.
        reduction: `"mean"` or `"sum"` over the rows, or `"none"`.
        label_smoothing: The share of the target, from 0 to 1, that is spread evenly over the classes.
        mask: Booleans that broadcast to `input`, True where a class counts.

    Returns:
        A scalar, or with `reduction="none"` one loss for each row, shaped like `input` without its class axis.

    Examples:
        >>> import sparsemap as sm
        >>> scores = [[1.0, 0.5, -1.0], [2.0, 0.5, -1.0]]
        >>> sm.sparsemax_loss(scores, [0, 0], reduction="none").tolist()
        [0.0625, 0.0]
    """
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
    """The loss that goes with `entmax15`, as cross-entropy goes with softmax.

    Its gradient is `entmax15(input) - target`. It is zero once the gold class leads every other by at least 2.

    This is `entmax_loss` at alpha 1.5. See there for errors, and for how it differs from `cross_entropy`.

    Args:
        input: Scores of shape `(classes,)`, `(batch, classes)` or `(batch, classes, ...)`.
        target: Integer classes, shaped like `input` without its class axis, or probabilities shaped like `input`.
        ignore_index: A class that marks rows to skip. They have loss 0, and the mean does not count them.
        reduction: `"mean"` or `"sum"` over the rows, or `"none"`.
        label_smoothing: The share of the target, from 0 to 1, that is spread evenly over the classes.
        mask: Booleans that broadcast to `input`, True where a class counts.

    Returns:
        A scalar, or with `reduction="none"` one loss for each row, shaped like `input` without its class axis.

    Examples:
        >>> import sparsemap as sm
        >>> scores = [[1.0, 0.6, -1.0], [3.0, 0.6, -1.0]]
        >>> sm.entmax15_loss(scores, [0, 0], reduction="none").round(3).tolist()
        [0.219, 0.0]
    """
    return entmax_loss(
        input, target, 1.5, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing, mask=mask
    )
