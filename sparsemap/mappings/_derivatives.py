"""Jacobian products of each kind of mapping, in torch operations that can be differentiated again on any device.

`pull` takes gradients of the outputs to gradients of (scores, first, second), and `push` takes tangents the other
way. None stands for zeros. `wanted` says which of first and second need a gradient.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sparsemap._ext.mappings.bounded import AT_LOWER, AT_UPPER, FREE
from sparsemap.mappings._entropy import alpha_shift, log_on_support, regulariser_slope
from sparsemap.mappings._kernels import BOUNDED, POOLED

Tensors = Sequence[Tensor | None]


def row_sum(x: Tensor) -> Tensor:
    return x.sum(-1, keepdim=True)


def _added(total: Tensor | None, term: Tensor) -> Tensor:
    return term if total is None else total + term


def _indicator(p: Tensor) -> Tensor:
    """1 on the support. Unlike a comparison, this keeps NaN."""
    return p.clamp(max=1).ceil()


def _weighted_mean(weights: Tensor, vector: Tensor) -> Tensor:
    total = row_sum(weights)
    return row_sum(weights * vector) / torch.where(total == 0, 1, total)


def _centred_product(weights: Tensor, vector: Tensor) -> Tensor:
    vector = torch.where(weights == 0, 0, vector)
    return weights * (vector - _weighted_mean(weights, vector))


def _entmax_product(p: Tensor, order: Any, vector: Tensor) -> Tensor:
    if isinstance(order, float) and order in (0, 1):
        return _centred_product(_indicator(p) if order else p, vector)
    outside, log_weights = p == 0, (1 - order) * log_on_support(p)
    if (isinstance(order, float) and order < 1) or not p.shape[-1]:
        return _centred_product(torch.where(outside, 0, log_weights.exp()), vector)
    # Beyond alpha 2 one weight can dwarf the rest, or overflow. Its entry follows from the product's sum being 0.
    peak, heaviest = log_weights.detach().masked_fill(outside, -math.inf).max(-1, keepdim=True)
    shares = torch.where(outside, -math.inf, log_weights - peak).exp()
    vector = torch.where(outside, 0, vector)
    vector = vector - vector.gather(-1, heaviest.expand(*vector.shape[:-1], 1))
    dominant = (torch.arange(p.shape[-1], device=p.device) == heaviest) & (row_sum(shares) < 2)
    weights = torch.where(outside | dominant, -math.inf, log_weights).exp()
    product = weights * (vector - _weighted_mean(shares, vector))
    return torch.where(dominant, -row_sum(product), product)


class Entmax:
    def __init__(self, alpha: float, p: Tensor, alphas: Tensor | None) -> None:
        self.p = p
        self.order: Any = alpha - 1 if alphas is None else (alphas - 1).to(p.dtype)

    def pull(self, grads: Tensors, wanted: Sequence[bool]) -> Tensors:
        if grads[0] is None:
            return None, None, None
        product = _entmax_product(self.p, self.order, grads[0])
        return product, -row_sum(alpha_shift(self.p, self.order) * product) if wanted[0] else None, None

    def push(self, scores: Tensor, alpha: Tensor | None, _: Tensor | None) -> Tensors:
        shifted = scores if alpha is None else scores - alpha * alpha_shift(self.p, self.order)
        return (_entmax_product(self.p, self.order, shifted),)


class Tempered:
    def __init__(self, temperature: float, p: Tensor, temperatures: Tensor | None) -> None:
        self.p, self.temperature = p, temperature if temperatures is None else temperatures

    def pull(self, grads: Sequence[Any], wanted: Sequence[bool]) -> Tensors:
        product = _entmax_product(self.p, 1.0, grads[0]) / self.temperature
        return product, -row_sum(self.p * product) if wanted[0] else None, None

    def push(self, scores: Tensor, temperature: Tensor | None, _: Tensor | None) -> Tensors:
        shifted = scores if temperature is None else scores - temperature * self.p
        return (_entmax_product(self.p, 1.0, shifted) / self.temperature,)


class Hinge:
    def __init__(self, gradient: Tensor, margin_slopes: Tensor) -> None:
        self.gradient, self.margin_slopes = gradient, margin_slopes

    def pull(self, grads: Sequence[Any], wanted: Sequence[bool]) -> Tensors:
        return grads[1] * self.gradient, grads[1] * self.margin_slopes if wanted[0] else None, None

    def push(self, scores: Tensor, margin: Tensor | None, _: Tensor | None) -> Tensors:
        losses = row_sum(self.gradient * torch.where(self.gradient == 0, 0, scores))
        return None, losses if margin is None else losses + margin * self.margin_slopes, None


class Loss(Entmax):
    """Probabilities come here as targets only if they are constant."""

    def __init__(self, settings: Sequence[float], marked: Tensor, counts: Tensor, alphas: Any, target: Tensor) -> None:
        self.hidden = marked < 0
        super().__init__(settings[0], marked.masked_fill(self.hidden, 0), alphas)
        if target.is_floating_point():
            self.gradient = counts * self.p - target.masked_fill(self.hidden, 0)
        else:
            is_gold = torch.arange(marked.shape[-1], device=marked.device) == target
            share = settings[1] / counts.clamp(min=1)
            self.gradient = self.p - torch.where(is_gold, share + (1 - settings[1]), share)

    def pull(self, grads: Tensors, wanted: Sequence[bool]) -> Tensors:
        scores, alpha, _ = super().pull(grads, wanted)
        if grads[1] is not None:
            scores = _added(scores, (grads[1] * self.gradient).masked_fill(self.hidden, 0))
            alpha = _added(alpha, -grads[1] * regulariser_slope(self.p, self.order)) if wanted[0] else None
        return scores, alpha, None

    def push(self, scores: Tensor, alpha: Tensor | None, _: Tensor | None) -> Tensors:
        idle = self.hidden | ((self.gradient == 0) & (self.p == 0))
        losses = row_sum(self.gradient * torch.where(idle, 0, scores))
        if alpha is not None:
            losses = losses - alpha * regulariser_slope(self.p, self.order)
        return *super().push(scores, alpha, None), losses, None


class Pooled:
    def __init__(self, p: Tensor, groups: Tensor) -> None:
        self.inside, self.groups = _indicator(p), groups.long()

    def _group_sums(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x).scatter_add(-1, self.groups, x).gather(-1, self.groups)

    def pull(self, grads: Sequence[Any], wanted: Sequence[bool]) -> Tensors:
        return *self.push(grads[0], None, None), None

    def push(self, scores: Tensor, *_: Tensor | None) -> Tensors:
        sums = self._group_sums(_centred_product(self.inside, scores))
        return self.inside * sums / self._group_sums(self.inside).clamp(min=1), None


class Bounded:
    def __init__(self, softmax: bool, p: Tensor, states: Tensor) -> None:
        self.softmax, self.states = softmax, states
        self.weights = (p if softmax else 1 + 0 * p) * (states == FREE)  # 0 * p keeps NaN

    def _at(self, state: int, vector: Tensor) -> Tensor:
        """With no entry free the bounds' derivatives are one-sided, and those of sparsemax count as zero."""
        moving = self.states == state
        return torch.where(moving if self.softmax else moving & (row_sum(self.weights) > 0), vector, 0)

    def pull(self, grads: Sequence[Any], wanted: Sequence[bool]) -> Tensors:
        free = torch.where(self.weights == 0, 0, grads[0])
        mean = _weighted_mean(self.weights, free)
        lower = self._at(AT_LOWER, grads[0] - mean) if wanted[0] else None
        upper = self._at(AT_UPPER, grads[0] - mean) if wanted[1] else None
        return self.weights * (free - mean), lower, upper

    def push(self, scores: Tensor, lower: Tensor | None, upper: Tensor | None) -> Tensors:
        product, total = _centred_product(self.weights, scores), row_sum(self.weights)
        for state, tangent in ((AT_LOWER, lower), (AT_UPPER, upper)):
            if tangent is not None:
                moved = self._at(state, tangent)
                product = product + moved - self.weights * (row_sum(moved) / torch.where(total == 0, 1, total))
        return product, None


def derivatives(
    kind: str, settings: Sequence[float], saved: Sequence[Any]
) -> Entmax | Tempered | Hinge | Pooled | Bounded:
    out, extra, first, second = saved
    if kind in POOLED:
        return Pooled(out, extra)
    if kind in BOUNDED:
        return Bounded(kind == "constrained_softmax", out, extra)
    if kind == "tempered":
        return Tempered(settings[0], out, first)
    if kind == "hinge":
        return Hinge(out, extra)
    if kind == "loss":
        return Loss(settings, out, extra, first, second)
    return Entmax(2.0 if kind == "topk" else settings[0], out, first)
