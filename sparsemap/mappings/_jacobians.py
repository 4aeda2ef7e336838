"""Jacobian products that several mappings share, in torch operations that can be differentiated again.

On its support, entmax has the symmetric Jacobian ``diag(w) - w w' / sum(w)``, with weights ``w = p ** (2 - alpha)``
(Peters et al., 2019). The other mappings differ from it only in their weights, or by a linear map.
"""

from __future__ import annotations

import math
from typing import Any

from sparsemap._base.arrays import Array, library
from sparsemap.mappings._entropy import log_on_support


def row_sum(x: Array) -> Array:
    return x.sum(-1, keepdim=True)


def zero_where(condition: Array, x: Array) -> Array:
    """Unlike a product with zero, this removes NaN and infinities."""
    return library(x).where(condition, 0, x)


def support_of(p: Array) -> Array:
    """1 on the support and 0 elsewhere. Unlike a comparison, this keeps NaN."""
    return p.clamp(max=1).ceil()


def per_unit_weight(weights: Array, amounts: Array) -> Array:
    """Each row's sum of the amounts, divided by its sum of the weights unless that is zero."""
    total = row_sum(weights)
    return row_sum(amounts) / library(total).where(total == 0, 1, total)


def centred_product(weights: Array, vector: Array) -> Array:
    """The product of ``diag(w) - w w' / sum(w)`` with the vector."""
    vector = zero_where(weights == 0, vector)
    return weights * (vector - per_unit_weight(weights, weights * vector))


def group_means(members: Array, groups: Array, vector: Array) -> Array:
    """The mean of each entry's group where `members` is 1, and 0 where that is 0. The vector must be 0 there too."""

    def group_sums(x: Array) -> Array:
        return library(x).zeros_like(x).scatter_add(-1, groups, x).gather(-1, groups)

    return members * group_sums(vector) / group_sums(members).clamp(min=1)


def may_differentiate(*tensors: Array) -> bool:
    """Whether something may differentiate what a derivative makes of these tensors."""
    from sparsemap._backends.torch_modes import is_followed

    return is_followed(*tensors)


def sparsemax_product(p: Array, vector: Array) -> Array:
    outside, size = p == 0, p.count_nonzero(-1)[..., None].clamp(min=1) + 0 * p[..., :1]  # The last term keeps NaN.
    vector = vector.masked_fill(outside, 0)
    return vector.addcdiv(row_sum(vector), size, value=-1).masked_fill(outside, 0)


def _entmax15_product(p: Array, vector: Array) -> Array:
    """It takes the fewest operations, but its own derivatives are NaN where p is 0."""
    weights = p.sqrt()
    centred = vector.addcdiv((weights * vector).nansum(-1, keepdim=True), row_sum(weights), value=-1)
    return (weights * centred).masked_fill(p == 0, 0)


def entmax_product(p: Array, order: Any, vector: Array, logs: Array = None) -> Array:
    """`order` is alpha - 1: a number, or a tensor with one for each row. `logs` may hold `log_on_support(p)`."""
    fixed = isinstance(order, float)
    if fixed and order in (0, 1):
        return sparsemax_product(p, vector) if order == 1 else centred_product(p, vector)
    if fixed and order == 0.5 and not may_differentiate(p, vector):
        return _entmax15_product(p, vector)
    torch, outside = library(p), p == 0
    log_weights = ((1 - order) * (log_on_support(p) if logs is None else logs)).masked_fill(outside, -math.inf)
    if (fixed and order < 1) or not p.shape[-1]:
        return centred_product(log_weights.exp(), vector)
    # Beyond alpha 2 one weight can dwarf the rest, or overflow. Its entry follows from the product's sum being 0.
    peak, heaviest = log_weights.detach().max(-1, keepdim=True)
    shares = (log_weights - peak.nan_to_num(math.nan, neginf=0.0)).exp()
    vector, total = zero_where(outside, vector), row_sum(shares)
    vector = vector - vector.gather(-1, heaviest.expand(*vector.shape[:-1], 1))
    dominant = torch.arange(p.shape[-1], device=p.device) == heaviest.masked_fill(total >= 2, -1)
    weights = log_weights.masked_fill(dominant, -math.inf).exp()
    product = weights * (vector - row_sum(shares * vector) / torch.where(total == 0, 1, total))
    return torch.where(dominant, -row_sum(product), product)
