"""The torch bridge of the mappings: autograd Functions, with the arguments of `_kernels.forward`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from sparsemap._torch import _transforming, torch_threads
from sparsemap.mappings import _device, _kernels
from sparsemap.mappings._derivatives import Loss, Tensors, derivatives

PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def on_host(tensor: Tensor) -> bool:
    return tensor.is_cpu


def _readable(tensor: Tensor) -> bool:
    """False under tracers, which must see the kernels as operators."""
    plain = type(tensor) in PLAIN_TYPES and not tensor.is_meta
    return plain and not (torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())


def at_hand(tensor: Tensor) -> bool:
    """Whether reading its values costs nothing, and no tracer, transform or forward derivative would miss that."""
    if is_compiling() or _transforming() or forward_ad._current_level >= 0:
        return False
    return on_host(tensor) and _readable(tensor)


def _arrays(tensors: Sequence[Any]) -> list[Any]:
    return [None if tensor is None else tensor.numpy(force=True) for tensor in tensors]


def call_kernel(kernel: Any, arguments: tuple[Any, ...], tensors: Sequence[Any]) -> list[Tensor]:
    results = list(map(torch.from_numpy, kernel(*arguments, *_arrays(tensors), torch_threads())))
    return results if tensors[0].is_cpu else [result.to(tensors[0].device) for result in results]


def _solve(kind: str, settings: Sequence[float], *tensors: Any) -> tuple[Tensor, ...]:
    if not on_host(tensors[0]) and kind in _device.KINDS:
        return _device.forward(kind, settings, *tensors)
    if _readable(tensors[0]):
        return tuple(call_kernel(_kernels.forward, (kind, settings), tensors))
    from sparsemap.mappings import _operators

    return tuple(_operators.forward(kind, settings, *tensors))


def _kernel_gradients(ctx: Any, grad: Tensor, wanted: Sequence[bool]) -> Tensors:
    p, extra, first, second = ctx.saved_tensors
    arguments, tensors = (ctx.kind, ctx.settings, wanted), (p, grad, extra, first if second is None else second)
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
    if ctx.kind in _kernels.BOUNDED or ctx.kind == "hinge":
        first = second = None  # not needed, so the caller may change them
    if extra is not None:
        constants = (outputs[0], extra) if ctx.kind == "hinge" else (extra,)  # a hinge is piecewise linear
        ctx.mark_non_differentiable(*constants)
        ctx.set_materialize_grads(False)
    ctx.save_for_backward(outputs[0], extra, first, second)
    ctx.save_for_forward(outputs[0], extra, first, second)


class MapRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        outputs = _solve(*inputs)
        _save(ctx, inputs, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        if grads[0] is None and (ctx.kind not in _kernels.LOSSES or grads[1] is None):
            return (None,) * 6
        # The one gradient that a kernel can take back, if any. A loss's kernel is for the scores alone.
        wanted, grad = ctx.needs_input_grad[4:], grads[0]
        if ctx.kind == "loss":
            grad = grads[1] if grad is None and not wanted[0] else None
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


class TotalLoss(torch.autograd.Function):
    """`_kernels.total_loss`, for scores that are `at_hand`. On small batches a separate reduction costs too much."""

    @staticmethod
    def forward(ctx: Any, alpha: float, ignored: int, mean: bool, *tensors: Any) -> tuple[Tensor, Tensor]:
        scores, mask, gold = _arrays(tensors)
        marked, total, ctx.weight = _kernels.total_loss(alpha, ignored, mean, scores, mask, gold, torch_threads())
        outputs = torch.from_numpy(marked), torch.from_numpy(total)
        ctx.alpha = alpha
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(outputs[0], tensors[2])
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_p: Tensor | None, grad: Tensor | None) -> Tensors:
        marked, gold = ctx.saved_tensors
        if grad_p is None and grad is not None and _is_plain(grad) and _readable(grad):
            array = _kernels.total_loss_gradient(
                grad.item() * ctx.weight, marked.numpy(), gold.numpy(), torch_threads()
            )
            return None, None, None, torch.from_numpy(array), None, None
        loss = Loss((ctx.alpha, 0.0), marked, marked.new_ones(()), None, gold[..., None])
        grads = grad_p, None if grad is None else grad * ctx.weight
        return None, None, None, loss.pull(grads, (False, False))[0], None, None


# Outside torch.func, Function.apply only adds overhead.
_apply_plainly: Any = super(torch.autograd.Function, MapRows).apply
total_loss: Any = super(torch.autograd.Function, TotalLoss).apply


def apply(*inputs: Any) -> tuple[Tensor, ...]:
    return (TransformedMapRows.apply if _transforming() else _apply_plainly)(*inputs)  # type: ignore[no-any-return]
