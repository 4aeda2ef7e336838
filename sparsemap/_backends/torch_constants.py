"""Refuses to differentiate with respect to a tensor for which the solvers compute no derivative."""

from __future__ import annotations

from typing import Any, NoReturn

import torch
from torch import Tensor


def check_constant(tensor: Tensor, name: str) -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        _refuse(name)
    _Probe.apply(tensor, name)  # type: ignore[no-untyped-call]


def _refuse(name: str) -> NoReturn:
    raise ValueError(f"no gradient is computed for {name}, but this tensor requires one; pass it with .detach()")


class _Probe(torch.autograd.Function):
    """`requires_grad` shows neither a tangent nor what lies under `vmap`. A Function is told of both."""

    @staticmethod
    def forward(tensor: Tensor, name: str) -> Tensor:
        return tensor.new_zeros(())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.input_name = inputs[1]

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        _refuse(ctx.input_name)

    @staticmethod
    def vmap(info: Any, dims: Any, tensor: Tensor, name: str) -> tuple[Tensor, None]:
        check_constant(tensor, name)
        return tensor.new_zeros(()), None
