"""Reading the values of a tensor that gets no derivative, under `torch.func` too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from sparsemap._backends.torch_arrays import to_numpy
from sparsemap._backends.torch_modes import Function, is_transformed, is_unwrapped, refuse_tracers
from sparsemap._base.arrays import Numbers


def largest(values: Tensor) -> float:
    """The largest of booleans, or of numbers from 0 up. Under `vmap` it is the largest of all the items."""
    return float(_call(lambda plain: plain.max().item() if plain.numel() else 0, values, None))


def places_of(mask: Tensor) -> tuple[Tensor, ...]:
    """The indices at which it is true, and under `vmap` at which it is for any item."""
    union: Tensor = _call(lambda plain: plain.reshape(-1, *mask.shape).any(0), mask, None)
    return union.nonzero(as_tuple=True)


def through_numpy(function: Callable[[Numbers], Numbers], values: Tensor) -> Tensor:
    """The result is on the CPU and has no gradient. `function` must keep any leading axes, since `vmap` adds one."""
    result: Tensor = _call(lambda plain: torch.from_numpy(function(to_numpy(plain))), values, 0)
    return result


def constant_values(values: Tensor) -> Numbers:
    """Of a tensor that `vmap` does not map over."""
    numbers: Numbers = _call(to_numpy, values, None)
    return numbers


def _call(function: Callable[[Tensor], Any], values: Tensor, items_axis: int | None) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(_call)(function, values, items_axis)
    refuse_tracers()
    if is_unwrapped(values):  # A Function would cost more than most of these calls.
        return function(values.detach())
    return _Unwrapped.apply(function, values.detach(), items_axis)


class _Unwrapped(Function):
    """Under any transform, `forward` gets a plain tensor."""

    @staticmethod
    def forward(function: Callable[[Tensor], Any], values: Tensor, items_axis: int | None) -> Any:
        return function(values)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: Any, function: Any, values: Tensor, items_axis: int | None) -> Any:
        return _call(function, values.movedim(in_dims[1], 0), items_axis), items_axis


def is_followed(array: Tensor) -> bool:
    """Nested transforms can hide that a gradient is required, so any tensor that they have wrapped counts."""
    return array.is_floating_point() and ((array.requires_grad and torch.is_grad_enabled()) or is_transformed(array))


def check_constant(array: Tensor, name: str) -> None:
    if array.requires_grad and torch.is_grad_enabled():
        _refuse(name)
    if array.is_floating_point():
        _Probe.apply(array, name)


def _refuse(name: str) -> NoReturn:
    raise ValueError(f"no gradient is computed for {name}, but this tensor requires one; pass it with .detach()")


class _Probe(Function):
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
