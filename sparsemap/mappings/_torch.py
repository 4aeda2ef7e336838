"""The torch bridge of the mappings: one autograd Function, with the arguments of `_kernels.forward`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sparsemap._threads import thread_count
from sparsemap.mappings import _device, _kernels
from sparsemap.mappings._derivatives import Tensors, derivatives

_transforming = torch._C._are_functorch_transforms_active


def on_host(tensor: Tensor) -> bool:
    return tensor.is_cpu


def _readable(tensor: Tensor) -> bool:
    """False for the stand-ins that tracers pass."""
    plain = type(tensor) in (Tensor, torch.nn.Parameter) and not tensor.is_meta
    return plain and not torch._C._len_torch_dispatch_stack()


def call_kernel(kernel: Any, settings: tuple[Any, ...], tensors: Sequence[Any]) -> list[Tensor]:
    arrays = [None if tensor is None else tensor.numpy(force=True) for tensor in tensors]
    results = list(map(torch.from_numpy, kernel(*settings, *arrays, thread_count(torch.get_num_threads()))))
    return results if tensors[0].is_cpu else [result.to(tensors[0].device) for result in results]


def _solve(kind: str, number: float, *tensors: Any) -> tuple[Tensor, ...]:
    if kind in _device.KINDS and not on_host(tensors[0]):
        return _device.forward(kind, number, *tensors)
    if _readable(tensors[0]):
        return tuple(call_kernel(_kernels.forward, (kind, number), tensors))
    from sparsemap.mappings import _operators

    return tuple(_operators.forward(kind, number, *tensors))


def _multiply(alpha: float, for_alpha: bool, *tensors: Any) -> Sequence[Tensor]:
    if _readable(tensors[0]) and _readable(tensors[1]):
        return call_kernel(_kernels.multiply, (alpha, for_alpha), tensors)
    from sparsemap.mappings import _operators

    return _operators.multiply(alpha, for_alpha, *tensors)  # type: ignore[no-any-return]


def _kernel_suffices(grad: Tensor | None) -> bool:
    """Whether the gradient is a plain one, that nothing will differentiate or map over."""
    if grad is None or torch.is_grad_enabled() or _transforming() or forward_ad._current_level >= 0:
        return False
    return on_host(grad) and not torch._C._functorch.is_legacy_batchedtensor(grad)


def _save(ctx: Any, inputs: Sequence[Any], outputs: tuple[Tensor, ...]) -> None:
    ctx.kind, ctx.number, _, _, first, second = inputs
    extra = outputs[1] if len(outputs) > 1 else None
    saved = (outputs[0], extra, first, second) if ctx.kind == "entmax" else (outputs[0], extra, None, None)
    if extra is not None and not extra.is_floating_point():
        ctx.mark_non_differentiable(extra)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*saved)
    ctx.save_for_forward(*saved)


class MapRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        outputs = _solve(*inputs)
        _save(ctx, inputs, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        if grads[0] is None and ctx.kind != "entmax":
            return (None,) * 6
        _, _, for_scores, _, for_first, for_second = ctx.needs_input_grad
        kernel = _multiply if _kernel_suffices(grads[0]) else None
        rule = derivatives(ctx.kind, ctx.number, *ctx.saved_tensors)
        scores, first, second = rule.pull(grads, (for_scores, for_first, for_second), kernel)
        return None, None, scores, None, first, second

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        # torch switches forward mode off here, which would hide this rule from an outer jvp.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [None if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]
            return derivatives(ctx.kind, ctx.number, *saved).push((tangents[2], tangents[4], tangents[5]))


class TransformedMapRows(MapRows):
    """The form that torch.func needs, which costs more to call."""

    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, ...]:
        return _solve(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _save(ctx, inputs, output)

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], kind: str, number: float, *tensors: Any) -> tuple[Any, int]:
        # All the tensors have the scores' rank, so those that are not mapped broadcast over a new first axis.
        scores: Any
        scores, *others = (
            x if x is None else x[None] if dim is None else x.movedim(dim, 0)
            for x, dim in zip(tensors, dims[2:], strict=True)
        )
        return apply(kind, number, scores.expand(info.batch_size, *scores.shape[1:]), *others), 0


def apply(*inputs: Any) -> tuple[Tensor, ...]:
    return (TransformedMapRows if _transforming() else MapRows).apply(*inputs)  # type: ignore[no-any-return]
