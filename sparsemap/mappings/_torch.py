"""The torch bridge of the mappings: one autograd Function, with the arguments of `_kernels.forward`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sparsemap._torch import _transforming, torch_threads
from sparsemap.mappings import _device, _kernels
from sparsemap.mappings._derivatives import Tensors, derivatives


def on_host(tensor: Tensor) -> bool:
    return tensor.is_cpu


def _readable(tensor: Tensor) -> bool:
    """False under tracers, which must see the kernels as operators."""
    plain = type(tensor) in (Tensor, torch.nn.Parameter) and not tensor.is_meta
    return plain and not (torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())


def upper_bound(counts: Tensor, limit: int) -> int:
    """The largest count if reading it costs nothing, or else the limit."""
    free = on_host(counts) and _readable(counts) and not _transforming()
    return int(counts.max()) if free and counts.numel() else limit


def call_kernel(kernel: Any, arguments: tuple[Any, ...], tensors: Sequence[Any]) -> list[Tensor]:
    arrays = [None if tensor is None else tensor.numpy(force=True) for tensor in tensors]
    results = list(map(torch.from_numpy, kernel(*arguments, *arrays, torch_threads())))
    return results if tensors[0].is_cpu else [result.to(tensors[0].device) for result in results]


def _solve(kind: str, settings: Sequence[float], *tensors: Any) -> tuple[Tensor, ...]:
    if not on_host(tensors[0]) and kind in _device.KINDS:
        return _device.forward(kind, settings, *tensors)
    if _readable(tensors[0]):
        return tuple(call_kernel(_kernels.forward, (kind, settings), tensors))
    from sparsemap.mappings import _operators

    return tuple(_operators.forward(kind, settings, *tensors))


def _kernel_gradients(ctx: Any, grad: Tensor, wanted: Sequence[bool]) -> Tensors:
    p, extra, alphas, gold = ctx.saved_tensors
    arguments, tensors = (ctx.kind, ctx.settings, wanted), (p, grad, extra, alphas if gold is None else gold)
    if _readable(p) and _readable(grad):
        scores, *others = call_kernel(_kernels.backward, arguments, tensors)
    else:
        from sparsemap.mappings import _operators

        scores, *others = _operators.backward(*arguments, *tensors)
    return scores, others[0] if wanted[0] else None, others[-1] if wanted[1] else None


def _is_plain(grad: Tensor) -> bool:
    """Whether the gradient is on the host, and nothing will differentiate or map over what is made of it."""
    if torch.is_grad_enabled() or _transforming() or forward_ad._current_level >= 0:
        return False
    return on_host(grad) and not torch._C._functorch.is_legacy_batchedtensor(grad)


def _save(ctx: Any, inputs: Sequence[Any], outputs: tuple[Tensor, ...]) -> None:
    ctx.kind, ctx.settings, _, _, first, second = inputs
    extra = outputs[-1] if len(outputs) > 1 else None
    saved = (outputs[0], extra, None, None) if ctx.kind in _kernels.BOUNDED else (outputs[0], extra, first, second)
    if extra is not None:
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
        wanted, grad = ctx.needs_input_grad[4:], grads[0]
        if ctx.kind == "loss":
            grad = grads[1] if grad is None and not wanted[0] else None
        elif grad is None:
            return (None,) * 6
        if grad is not None and _is_plain(grad):
            scores, first, second = _kernel_gradients(ctx, grad, wanted)
        else:
            scores, first, second = derivatives(ctx.kind, ctx.settings, ctx.saved_tensors).pull(grads, wanted)
        return None, None, scores, None, first, second

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        # torch switches forward mode off here, which would hide this rule from an outer jvp.
        with forward_ad._set_fwd_grad_enabled(True):
            saved: Any = [None if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]
            scores = torch.zeros_like(saved[0]) if tangents[2] is None else tangents[2]
            first, second = (None if x is None else x.to(scores.dtype) for x in tangents[4:])
            return derivatives(ctx.kind, ctx.settings, saved).push(scores, first, second)


class TransformedMapRows(MapRows):
    """The form that torch.func needs, which costs more to call."""

    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, ...]:
        return _solve(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _save(ctx, inputs, output)

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], kind: str, settings: Sequence[float], *tensors: Any) -> tuple[Any, int]:
        # All the tensors have the scores' rank, so those that are not mapped broadcast over a new first axis.
        scores: Any
        scores, *others = (
            x if x is None else x[None] if dim is None else x.movedim(dim, 0)
            for x, dim in zip(tensors, dims[2:], strict=True)
        )
        return apply(kind, settings, scores.expand(info.batch_size, *scores.shape[1:]), *others), 0


def apply(*inputs: Any) -> tuple[Tensor, ...]:
    return (TransformedMapRows if _transforming() else MapRows).apply(*inputs)  # type: ignore[no-any-return]
