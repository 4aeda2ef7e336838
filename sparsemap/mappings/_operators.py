"""The kernels as torch operators, for tracers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sparsemap._backends.torch_solve import torch_threads
from sparsemap.mappings import _kernels
from sparsemap.mappings._kernels import BOUNDED, LOSSES, POOLED

FORWARD_SCHEMA = "(str kind, float[] settings, Tensor scores, Tensor? mask, Tensor? first, Tensor? second) -> Tensor[]"


def as_arrays(tensors: Sequence[Any]) -> list[Any]:
    return [None if tensor is None else tensor.numpy(force=True) for tensor in tensors]


def call_kernel(kernel: Any, arguments: tuple[Any, ...], tensors: Sequence[Any]) -> list[Tensor]:
    results = list(map(torch.from_numpy, kernel(*arguments, *as_arrays(tensors), torch_threads())))
    return results if tensors[0].is_cpu else [result.to(tensors[0].device) for result in results]


@torch.library.custom_op("sparsemap::map_rows", mutates_args=(), schema=FORWARD_SCHEMA)
def forward(kind: str, settings: Sequence[float], *tensors: Any) -> list[Tensor]:
    return call_kernel(_kernels.forward, (kind, settings), tensors)


def _one_per_row(rows: Tensor) -> Tensor:
    return rows.new_empty((*rows.shape[:-1], 1))


@forward.register_fake
def _forward_shapes(kind: str, settings: Sequence[float], scores: Tensor, *others: Any) -> list[Tensor]:
    p = scores.new_empty(scores.shape)
    if kind in POOLED + BOUNDED:
        return [p, scores.new_empty(scores.shape, dtype=torch.int32 if kind in POOLED else torch.int8)]
    return [p, _one_per_row(p), _one_per_row(p)] if kind in LOSSES else [p]


@torch.library.custom_op(
    "sparsemap::map_rows_backward",
    mutates_args=(),
    schema="(str kind, float[] settings, bool[] wanted, Tensor p, Tensor grad, Tensor? extra, Tensor? parameter)"
    " -> Tensor[]",
)
def backward(kind: str, settings: Sequence[float], wanted: Sequence[bool], *tensors: Any) -> list[Tensor]:
    return call_kernel(_kernels.backward, (kind, settings, wanted), tensors)


@backward.register_fake
def _backward_shapes(kind: str, settings: Any, wanted: Sequence[bool], p: Tensor, *others: Any) -> list[Tensor]:
    parameters = [p.new_empty(p.shape) if kind in BOUNDED else _one_per_row(p) for flag in wanted if flag]
    return [p.new_empty(p.shape), *parameters]
