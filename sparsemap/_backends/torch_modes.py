"""What is watching a tensor: a tracer, a transform or a forward derivative. It asks only torch's public interface."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

Tensors = tuple[Tensor | None, ...]
PLAIN_TYPES = (Tensor, torch.nn.Parameter)


class Function(torch.autograd.Function):
    """`apply` works out the signature of `forward` in every call, unless the function carries it."""

    def __init_subclass__(cls) -> None:
        forward: Any = cls.forward
        forward.__signature__ = inspect.signature(forward)


def is_tracing() -> bool:
    """Whether torch.jit.trace, make_fx or torch.export is recording operations."""
    # This module is slow to import, and make_fx cannot be running without it.
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if proxies is not None and proxies.get_proxy_mode() is not None:
        return True
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined]


def refuse_tracers() -> None:
    """A tracer cannot see work that is done outside torch, and would record its results as constants."""
    if not torch.compiler.is_dynamo_compiling() and is_tracing():
        raise RuntimeError(
            "this part of sparsemap reads the values of tensors, so torch.jit.trace, make_fx and torch.export cannot "
            "record it. Call it outside the traced code, or use torch.compile, which runs it between two graphs"
        )


def is_unwrapped(tensor: Tensor) -> bool:
    """False for the wrappers of torch.func and of vectorised gradients, which have no memory of their own."""
    try:
        if type(tensor) in PLAIN_TYPES:
            tensor.detach().data_ptr()  # Under a transform, even a plain tensor's views may be wrapped.
    except RuntimeError:
        return False
    return True


def is_ordinary(tensor: Tensor) -> bool:
    """False for meta tensors, and for subclasses such as a compiler's fake tensors."""
    return type(tensor) in PLAIN_TYPES and not tensor.is_meta


def is_transformed(tensor: Tensor) -> bool:
    """Whether a transform or a forward derivative follows it."""
    return not is_unwrapped(tensor) or (tensor.is_floating_point() and unpack_dual(tensor).tangent is not None)


def is_followed(*tensors: Tensor | None) -> bool:
    """Whether something may differentiate or map over what a backward pass makes of these."""
    return torch.is_grad_enabled() or any(is_transformed(tensor) for tensor in tensors if tensor is not None)


@contextmanager
def forward_mode(ctx: Any) -> Iterator[list[Any]]:
    """For the body of a Function's jvp. It gives the saved tensors without their tangents.

    torch switches forward mode off there, which hides the rule from an outer jvp. Leaving inference mode switches on
    both modes of differentiation.
    """
    backward_mode = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(backward_mode):
        yield [None if saved is None else unpack_dual(saved).primal for saved in ctx.saved_tensors]


def mapped_first(tensors: Sequence[Any], dims: Sequence[int | None], size: int) -> list[Any]:
    """For a Function's vmap rule. The mapped axis becomes one more batch axis, in front of the others."""
    return [
        None if tensor is None else tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        for tensor, dim in zip(tensors, dims, strict=True)
    ]
