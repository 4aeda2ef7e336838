"""The kernels as torch operators, for tracers. This loads torch's compiler, which is slow, so eager calls avoid it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from sparsemap.mappings import _kernels, _torch


@torch.library.custom_op(
    "sparsemap::map_rows",
    mutates_args=(),
    schema="(str kind, float number, Tensor scores, Tensor? mask, Tensor? first, Tensor? second) -> Tensor[]",
)
def forward(kind: str, number: float, *tensors: Any) -> list[Tensor]:
    return _torch.call_kernel(_kernels.forward, (kind, number), tensors)


@forward.register_fake
def _forward_shapes(kind: str, number: float, scores: Tensor, mask: Any, first: Any, second: Any) -> list[Tensor]:
    p = scores.new_empty(scores.shape)
    if kind in _kernels.POOLED + _kernels.BOUNDED:
        return [p, scores.new_empty(scores.shape, dtype=torch.int32 if kind in _kernels.POOLED else torch.int8)]
    return [p] if second is None else [p, scores.new_empty((*scores.shape[:-1], 1))]


@torch.library.custom_op(
    "sparsemap::multiply_rows",
    mutates_args=(),
    schema="(float alpha, bool for_alpha, Tensor p, Tensor vector, Tensor? alphas, Tensor? groups) -> Tensor[]",
)
def multiply(alpha: float, for_alpha: bool, *tensors: Any) -> list[Tensor]:
    return _torch.call_kernel(_kernels.multiply, (alpha, for_alpha), tensors)


@multiply.register_fake
def _multiply_shapes(alpha: float, for_alpha: bool, p: Tensor, *others: Any) -> list[Tensor]:
    return [p.new_empty(p.shape), p.new_empty((*p.shape[:-1], 1))][: 1 + for_alpha]


def traced(kind: str, number: float, scores: Tensor, mask: Any, first: Any, second: Any) -> tuple[Tensor, ...]:
    return _torch.apply(kind, float(number), scores, mask, first, second)


# Dynamo cannot trace a Function that has a jvp, but the stages after it can.
torch.compiler.allow_in_graph(traced)  # type: ignore[no-untyped-call]
