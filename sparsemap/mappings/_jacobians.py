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


def sparsemax_product(p: Array, vector: Array) -> Array:
    return centred_product(support_of(p), vector)


def entmax_product(p: Array, order: Any, vector: Array) -> Array:
    """`order` is alpha - 1: a number, or a tensor with one for each row."""
    if isinstance(order, float) and order in (0, 1):
        return sparsemax_product(p, vector) if order == 1 else centred_product(p, vector)
    torch, outside, log_weights = library(p), p == 0, (1 - order) * log_on_support(p)
    if (isinstance(order, float) and order < 1) or not p.shape[-1]:
        return centred_product(zero_where(outside, log_weights.exp()), vector)
    # Beyond alpha 2 one weight can dwarf the rest, or overflow. Its entry follows from the product's sum being 0.
    peak, heaviest = log_weights.detach().masked_fill(outside, -math.inf).max(-1, keepdim=True)
    shares = torch.where(outside, -math.inf, log_weights - peak).exp()
    vector = zero_where(outside, vector)
    vector = vector - vector.gather(-1, heaviest.expand(*vector.shape[:-1], 1))
    dominant = (torch.arange(p.shape[-1], device=p.device) == heaviest) & (row_sum(shares) < 2)
    weights = torch.where(outside | dominant, -math.inf, log_weights).exp()
    product = weights * (vector - per_unit_weight(shares, shares * vector))
    return torch.where(dominant, -row_sum(product), product)
