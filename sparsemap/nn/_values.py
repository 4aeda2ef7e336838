"""Reading a tensor's values from Python or NumPy, under `torch.func` too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparsemap._backends.dispatch import to_numpy
from sparsemap._backends.torch_modes import Function, is_unwrapped, refuse_tracers
from sparsemap._base.arrays import Numbers


def largest(values: Tensor) -> float:
    """Of booleans, or of numbers from 0 up. Under `vmap` it is the largest of all the items."""
    return float(_call(lambda plain: plain.max().item() if plain.numel() else 0, values, None))


def places_of(mask: Tensor) -> tuple[Tensor, ...]:
    """The indices at which it is true, and under `vmap` at which it is for any item."""
    union: Tensor = _call(lambda plain: plain.reshape(-1, *mask.shape).any(0), mask, None)
    return union.nonzero(as_tuple=True)


def through_numpy(function: Callable[[Numbers], Numbers], values: Tensor) -> Tensor:
    """The result is on the CPU and has no gradient. `function` must keep any leading axes, since `vmap` adds one."""
    result: Tensor = _call(lambda plain: torch.from_numpy(function(to_numpy(plain))), values, 0)
    return result


def _call(function: Callable[[Tensor], Any], values: Tensor, items_axis: int | None) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(_call)(function, values, items_axis)  # type: ignore[no-untyped-call]
    refuse_tracers()
    if is_unwrapped(values):  # a Function would cost more than most of these calls
        return function(values.detach())
    return _Unwrapped.apply(function, values.detach(), items_axis)  # type: ignore[no-untyped-call]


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
