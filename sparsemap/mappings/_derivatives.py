"""Jacobian products of each kind of mapping, in torch operations that can be differentiated again on any device.

`pull` takes gradients of the outputs to gradients of (scores, first, second), and `push` takes tangents the other
way. Either may be given None for zeros.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from sparsemap._ext.bounded import AT_LOWER, AT_UPPER, FREE
from sparsemap.mappings._entropy import alpha_shift, log_on_support, regulariser_slope
from sparsemap.mappings._kernels import BOUNDED, POOLED

Tensors = Sequence[Tensor | None]
Kernel = Callable[..., Sequence[Tensor]]  # `_kernels.multiply` for tensors


def _row_sum(x: Tensor) -> Tensor:
    return x.sum(-1, keepdim=True)


def _added(terms: list[Tensor]) -> Tensor | None:
    return reduce(torch.add, terms) if terms else None


def _indicator(p: Tensor) -> Tensor:
    """1 on the support. Unlike a comparison, this keeps NaN."""
    return p.clamp(max=1).ceil()


def _weighted_mean(weights: Tensor, vector: Tensor) -> Tensor:
    total = _row_sum(weights)
    return _row_sum(weights * vector) / torch.where(total == 0, 1, total)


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
    dominant = (torch.arange(p.shape[-1], device=p.device) == heaviest) & (_row_sum(shares) < 2)
    weights = torch.where(outside | dominant, -math.inf, log_weights).exp()
    product = weights * (vector - _weighted_mean(shares, vector))
    return torch.where(dominant, -_row_sum(product), product)


class Entmax:
    def __init__(self, alpha: float, p: Tensor, losses: Any, alphas: Any, gold: Any) -> None:
        self.alpha, self.p, self.losses, self.alphas, self.gold = alpha, p, losses, alphas, gold

    def _order(self) -> Any:
        return self.alpha - 1 if self.alphas is None else (self.alphas - 1).to(self.p.dtype)

    def _loss_gradient(self, scale: Tensor) -> Tensor:
        """scale * (p - the gold's one-hot vector). Rows that are ignored or fully masked have zero p and zero loss."""
        if not self.p.shape[-1]:
            return self.p * scale
        gold = self.gold.clamp(min=0).expand(self.losses.shape)
        scale = torch.where((self.losses == 0) & (self.p.gather(-1, gold) == 0), 0, scale)
        return (self.p * scale).scatter_add_(-1, gold, -scale)

    def pull(self, grads: Tensors, needed: Sequence[bool], kernel: Kernel | None) -> Tensors:
        for_scores, for_alpha = [], []
        if grads[0] is not None and kernel:
            product, *for_alpha = kernel(self.alpha, needed[1], self.p, grads[0], self.alphas, None)
            for_scores.append(product)
        elif grads[0] is not None:
            for_scores.append(_entmax_product(self.p, self._order(), grads[0]))
            if needed[1]:
                for_alpha.append(-_row_sum(alpha_shift(self.p, self._order()) * for_scores[0]))
        if self.losses is not None and grads[1] is not None:
            for_scores.append(self._loss_gradient(grads[1]))
            if needed[1]:
                for_alpha.append(-grads[1] * regulariser_slope(self.p, self._order()))
        return _added(for_scores), _added(for_alpha), None

    def push(self, tangents: Tensors) -> Tensors:
        scores = torch.zeros_like(self.p) if tangents[0] is None else tangents[0]
        alpha = None if tangents[1] is None else tangents[1].to(self.p.dtype)
        shifted = scores if alpha is None else scores - alpha * alpha_shift(self.p, self._order())
        product = _entmax_product(self.p, self._order(), shifted)
        if self.losses is None:
            return (product,)
        gradient = self._loss_gradient(torch.ones_like(self.losses))
        losses = _row_sum(gradient * torch.where((gradient == 0) & (self.p == 0), 0, scores))
        return product, losses if alpha is None else losses - alpha * regulariser_slope(self.p, self._order())


class Pooled:
    def __init__(self, p: Tensor, groups: Tensor) -> None:
        self.p, self.groups = p, groups

    def _product(self, vector: Tensor) -> Tensor:
        inside, groups = _indicator(self.p), self.groups.long()
        product = _centred_product(inside, vector)
        sums, sizes = (torch.zeros_like(x).scatter_add(-1, groups, x).gather(-1, groups) for x in (product, inside))
        return inside * sums / sizes.clamp(min=1)

    def pull(self, grads: Tensors, needed: Sequence[bool], kernel: Kernel | None) -> Tensors:
        grad: Any = grads[0]
        return kernel(2.0, False, self.p, grad, None, self.groups)[0] if kernel else self._product(grad), None, None

    def push(self, tangents: Tensors) -> Tensors:
        return torch.zeros_like(self.p) if tangents[0] is None else self._product(tangents[0]), None


class Bounded:
    def __init__(self, softmax: bool, p: Tensor, states: Tensor) -> None:
        self.softmax, self.states = softmax, states
        self.weights = (p if softmax else _indicator(p)) * (states == FREE)

    def _at(self, state: int, vector: Tensor) -> Tensor:
        """With no entry free the bounds' derivatives are one-sided, and those of sparsemax count as zero."""
        vector = torch.where(self.states == state, vector, 0)
        return vector if self.softmax else vector * _row_sum(self.weights).clamp(max=1)

    def pull(self, grads: Tensors, needed: Sequence[bool], kernel: Kernel | None) -> Tensors:
        grad: Any = grads[0]
        if kernel and not any(needed[1:]):
            return kernel(1.0, False, self.weights, grad, None, None)[0], None, None
        free = torch.where(self.weights == 0, 0, grad)
        mean = _weighted_mean(self.weights, free)
        lower = self._at(AT_LOWER, grad - mean) if needed[1] else None
        upper = self._at(AT_UPPER, grad - mean) if needed[2] else None
        return self.weights * (free - mean), lower, upper

    def push(self, tangents: Tensors) -> Tensors:
        moved = torch.zeros_like(self.weights)
        for state, tangent in ((AT_LOWER, tangents[1]), (AT_UPPER, tangents[2])):
            if tangent is not None:
                moved = moved + self._at(state, tangent.to(moved.dtype))
        total = _row_sum(self.weights)
        moved = moved - self.weights * (_row_sum(moved) / torch.where(total == 0, 1, total))
        return moved if tangents[0] is None else moved + _centred_product(self.weights, tangents[0]), None


def derivatives(kind: str, number: float, p: Any, extra: Any, first: Any, second: Any) -> Entmax | Pooled | Bounded:
    if kind in POOLED:
        return Pooled(p, extra)
    if kind in BOUNDED:
        return Bounded(kind == "constrained_softmax", p, extra)
    return Entmax(2.0 if kind == "topk" else number, p, extra, first, second)
