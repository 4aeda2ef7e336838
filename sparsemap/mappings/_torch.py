"""The torch bridge of the mappings: autograd Functions, with the arguments of `_kernels.forward`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.compiler import is_compiling

from sparsemap._backends.torch_modes import Function, forward_mode, is_ordinary, is_tracing, is_transformed
from sparsemap._backends.torch_solve import torch_threads
from sparsemap.mappings import _device, _kernels, _operators
from sparsemap.mappings._derivatives import Loss, Tensors, derivatives
from sparsemap.mappings._operators import as_arrays, call_kernel


def on_host(tensor: Tensor) -> bool:
    return tensor.is_cpu


def _readable(tensor: Tensor) -> bool:
    """False under tracers, which must see the kernels as operators."""
    return is_ordinary(tensor) and not is_tracing()


def at_hand(*tensors: Tensor | None) -> bool:
    """Whether reading their values costs nothing, and no tracer, transform or forward derivative would miss that."""
    if is_compiling() or is_tracing():
        return False
    return all(x is None or (on_host(x) and is_ordinary(x) and not is_transformed(x)) for x in tensors)


def _solve(kind: str, settings: Sequence[float], *tensors: Any) -> tuple[Tensor, ...]:
    if not on_host(tensors[0]) and kind in _device.KINDS:
        return _device.forward(kind, settings, *tensors)
    if _readable(tensors[0]):
        return tuple(call_kernel(_kernels.forward, (kind, settings), tensors))
    return tuple(_operators.forward(kind, settings, *tensors))


def _kernel_gradients(ctx: Any, saved: Sequence[Any], grad: Tensor, wanted: Sequence[bool]) -> Tensors:
    p, extra, first, second = saved
    arguments, tensors = (ctx.kind, ctx.settings, wanted), (p, grad, extra, first if second is None else second)
    if _readable(p) and _readable(grad):
        scores, *others = call_kernel(_kernels.backward, arguments, tensors)
    else:
        scores, *others = _operators.backward(*arguments, *tensors)
    return scores, others[0] if wanted[0] else None, others[-1] if wanted[1] else None


def _is_plain(grad: Tensor, p: Tensor) -> bool:
    """Whether the gradient is on the host, and nothing will differentiate or map over what is made of the two."""
    return not torch.is_grad_enabled() and on_host(grad) and not (is_transformed(grad) or is_transformed(p))


class MapRows(Function):
    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, ...]:
        return _solve(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.kind, ctx.settings, _, _, first, second = inputs
        extra = output[-1] if len(output) > 1 else None
        if ctx.kind in _kernels.BOUNDED or ctx.kind == "hinge":
            first = second = None  # not needed, so the caller may change them
        if extra is not None:
            constants = (output[0], extra) if ctx.kind == "hinge" else (extra,)  # a hinge is piecewise linear
            ctx.mark_non_differentiable(*constants)
            ctx.set_materialize_grads(False)
        ctx.save_for_backward(output[0], extra, first, second)
        ctx.save_for_forward(output[0], extra, first, second)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        if grads[0] is None and (ctx.kind not in _kernels.LOSSES or grads[1] is None):
            return (None,) * 6
        # The one gradient that a kernel can take back, if any. A loss's kernel is for the scores alone.
        wanted, grad, saved = ctx.needs_input_grad[4:], grads[0], ctx.saved_tensors
        if ctx.kind == "loss":
            grad = grads[1] if grad is None and not wanted[0] else None
        if grad is not None and _is_plain(grad, saved[0]):
            scores, first, second = _kernel_gradients(ctx, saved, grad, wanted)
        else:
            scores, first, second = derivatives(ctx.kind, ctx.settings, saved).pull(grads, wanted)
        return None, None, scores, None, first, second

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        with forward_mode():
            saved: Any = [None if x is None else unpack_dual(x).primal for x in ctx.saved_tensors]
            scores = torch.zeros_like(saved[0]) if tangents[2] is None else tangents[2]
            first, second = (None if x is None else x.to(scores.dtype) for x in tangents[4:])
            return derivatives(ctx.kind, ctx.settings, saved).push(scores, first, second)

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], kind: str, settings: Sequence[float], *tensors: Any) -> tuple[Any, int]:
        # All the tensors have the scores' rank, so those that are not mapped broadcast over a new first axis.
        scores: Any
        scores, *others = (
            x if x is None else x[None] if dim is None else x.movedim(dim, 0)
            for x, dim in zip(tensors, dims[2:], strict=True)
        )
        return apply(kind, settings, scores.expand(info.batch_size, *scores.shape[1:]), *others), 0


class TotalLoss(Function):
    """`_kernels.total_loss`, for tensors that are `at_hand`. On small batches a separate reduction costs too much."""

    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, Tensor, float]:
        alpha, ignored, mean, *tensors = inputs
        scores, mask, gold = as_arrays(tensors)
        marked, total, weight = _kernels.total_loss(alpha, ignored, mean, scores, mask, gold, torch_threads())
        return torch.from_numpy(marked), torch.from_numpy(total), weight

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, Tensor, float]) -> None:
        ctx.alpha, ctx.weight = inputs[0], output[2]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(output[0], inputs[-1])

    @staticmethod
    def backward(ctx: Any, grad_p: Tensor | None, grad: Tensor | None, _: None) -> Tensors:
        marked, gold = ctx.saved_tensors
        if grad_p is None and grad is not None and _is_plain(grad, marked) and _readable(grad):
            array = _kernels.total_loss_gradient(
                grad.item() * ctx.weight, marked.numpy(), gold.numpy(), torch_threads()
            )
            return None, None, None, torch.from_numpy(array), None, None
        loss = Loss((ctx.alpha, 0.0), marked, marked.new_ones(()), None, gold[..., None])
        grads = grad_p, None if grad is None else grad * ctx.weight
        return None, None, None, loss.pull(grads, (False, False))[0], None, None

    @staticmethod
    def vmap(*_: Any) -> None:
        """torch asks for this rule even where no input is mapped."""
        raise NotImplementedError("a mapped tensor is never at hand")


def apply(*inputs: Any) -> tuple[Tensor, ...]:
    return MapRows.apply(*inputs)  # type: ignore[no-any-return]


# A saved program holds no Function, so it records this operator, which brings the derivatives with it.
torch.library.define("sparsemap::differentiable_map_rows", _operators.FORWARD_SCHEMA)
torch.library.impl(
    "sparsemap::differentiable_map_rows", "CompositeImplicitAutograd", lambda *inputs: list(apply(*inputs))
)


def recorded(kind: str, settings: Sequence[float], *tensors: Any) -> Sequence[Tensor]:
    return torch.ops.sparsemap.differentiable_map_rows(kind, list(map(float, settings)), *tensors)  # type: ignore[no-any-return]


def total_loss(*inputs: Any) -> Tensor:
    return TotalLoss.apply(*inputs)[1]  # type: ignore[no-any-return]
