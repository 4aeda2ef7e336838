"""Any mapping under torch: one autograd Function, and the operators that stand for the kernels under a tracer.

Saved programs name these operators, so their names and schemas must stay as they are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from sparsemap._backends import rows
from sparsemap._backends.rows import MAPPINGS, Call, Result, Saved
from sparsemap._backends.torch_arrays import read, threads, to_tensor
from sparsemap._backends.torch_modes import (
    Function,
    Tensors,
    forward_mode,
    is_followed,
    is_ordinary,
    is_tracing,
    is_transformed,
    mapped_first,
)

FORWARD_SCHEMA = "(str kind, float[] settings, Tensor scores, Tensor? mask, Tensor? first, Tensor? second) -> Tensor[]"
BACKWARD_SCHEMA = (
    "(str kind, float[] settings, bool[] wanted, Tensor p, Tensor grad, Tensor? extra, Tensor? parameter) -> Tensor[]"
)


def on_host(tensor: Tensor) -> bool:
    return tensor.is_cpu


def can_read(*tensors: Tensor | None) -> bool:
    """Whether reading their values costs nothing, and no tracer, transform or forward derivative would miss that."""
    if torch.compiler.is_compiling() or is_tracing():
        return False
    return all(on_host(x) and is_ordinary(x) and not is_transformed(x) for x in tensors if x is not None)


def _run_kernel(kernel: Callable[..., Any], arguments: Sequence[Any], tensors: Sequence[Any]) -> list[Tensor]:
    arrays = [None if tensor is None else read(tensor) for tensor in tensors]
    return [to_tensor(array, tensors[0]) for array in kernel(*arguments, *arrays, threads())]


def _zeros(result: Result, scores: Tensor) -> Tensor:
    dtype = None if result.dtype is None else getattr(torch, result.dtype)
    return scores.new_zeros(result.shape(scores.shape), dtype=dtype)


@torch.library.custom_op("sparsemap::map_rows", mutates_args=(), schema=FORWARD_SCHEMA)
def _forward_operator(name: str, settings: Sequence[float], *tensors: Any) -> list[Tensor]:
    return _run_kernel(rows.forward, (name, settings), tensors)


@_forward_operator.register_fake
def _forward_shapes(name: str, settings: Sequence[float], scores: Tensor, *others: Any) -> list[Tensor]:
    return [_zeros(result, scores) for result in MAPPINGS[name].results]


@torch.library.custom_op("sparsemap::map_rows_backward", mutates_args=(), schema=BACKWARD_SCHEMA)
def _backward_operator(name: str, settings: Sequence[float], wanted: Sequence[bool], *tensors: Any) -> list[Tensor]:
    return _run_kernel(rows.backward, (name, settings, wanted), tensors)


@_backward_operator.register_fake
def _backward_shapes(name: str, settings: Any, wanted: Sequence[bool], output: Tensor, *others: Any) -> list[Tensor]:
    parameters = [_zeros(MAPPINGS[name].parameter_gradient, output) for flag in wanted if flag]
    return [output.new_zeros(output.shape), *parameters]


def _compiled_gradients(name: str, saved: Saved, grad: Tensor, wanted: Sequence[bool]) -> Tensors:
    arguments = name, saved.settings, wanted
    tensors = saved.output, grad, saved.state, saved.first if saved.second is None else saved.second
    if is_ordinary(saved.output) and is_ordinary(grad) and not is_tracing():
        scores, *others = _run_kernel(rows.backward, arguments, tensors)
    else:
        scores, *others = _backward_operator(*arguments, *tensors)
    return scores, others[0] if wanted[0] else None, others[-1] if wanted[1] else None


class MapRows(Function):
    """Its arguments are the mapping's name and then the fields of a `Call`."""

    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, ...]:
        scores = inputs[2]
        if not on_host(scores):
            if scores.shape[-1] == 0:
                return tuple(_forward_shapes(*inputs))
            if results := MAPPINGS[inputs[0]].on_device(Call(*inputs[1:])):
                return tuple(results)
        # Only a tracer needs the operator, whose dispatch takes as long as mapping a small batch.
        if is_ordinary(scores) and not is_tracing():
            return tuple(_run_kernel(rows.forward, inputs[:2], inputs[2:]))
        return tuple(_forward_operator(*inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        name, ctx.settings, _, _, first, second = inputs
        ctx.mapping = mapping = MAPPINGS[name]
        state = None
        if mapping.results[-1].constant:
            state = output[-1]
            ctx.mark_non_differentiable(*[output[i] for i, result in enumerate(mapping.results) if result.constant])
        if not mapping.saves_parameters:
            first = second = None
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(output[0], state, first, second)
        ctx.save_for_forward(output[0], state, first, second)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        saved, wanted = Saved(ctx.settings, *ctx.saved_tensors), ctx.needs_input_grad[4:]
        grad = ctx.mapping.grad_for_kernel(grads, wanted)
        if grad is not None and on_host(grad) and not is_followed(grad, saved.output):
            scores, first, second = _compiled_gradients(ctx.mapping.name, saved, grad, wanted)
        elif any(grad is not None for grad in grads):
            scores, first, second = ctx.mapping.vjp(saved, grads, wanted)
        else:
            scores = first = second = None
        return None, None, scores, None, first, second

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        with forward_mode(ctx) as primals:
            saved = Saved(ctx.settings, *primals)
            scores = torch.zeros_like(saved.output) if tangents[2] is None else tangents[2]
            first, second = (None if x is None else x.to(scores.dtype) for x in tangents[4:])
            return tuple(ctx.mapping.jvp(saved, scores, first, second))

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], name: str, settings: Sequence[float], *tensors: Any) -> tuple[Any, int]:
        return MapRows.apply(name, settings, *mapped_first(tensors, dims[2:], info.batch_size)), 0


class TotalLoss(Function):
    """Its arguments are those of `total`."""

    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, Tensor]:
        loss, scores, mask, gold = inputs
        output, value = loss.forward(rows.aligned(read(scores)), read(mask), rows.aligned(gold.numpy()), threads())
        return torch.from_numpy(output), torch.from_numpy(value)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, Tensor]) -> None:
        ctx.loss = inputs[0]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(output[0], inputs[3])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        (output, gold), (output_grad, grad) = ctx.saved_tensors, grads
        if output_grad is None and grad is not None and not torch.is_grad_enabled() and can_read(grad):
            gradient = ctx.loss.backward(output.numpy(force=True), rows.aligned(gold.numpy()), grad.item(), threads())
            return None, torch.from_numpy(gradient), None, None
        return None, ctx.loss.vjp(output, gold, grads), None, None

    @staticmethod
    def vmap(*_: Any) -> None:
        """torch asks for this rule even where no input is mapped."""
        raise NotImplementedError("the values of a mapped tensor cannot be read")


def total(loss: rows.Total, scores: Tensor, mask: Tensor | None, gold: Tensor) -> Any:
    return TotalLoss.apply(loss, scores, mask, gold)[1]


# A saved program holds no Function, so it records this operator, which brings the derivatives with it.
torch.library.define("sparsemap::differentiable_map_rows", FORWARD_SCHEMA)
torch.library.impl(
    "sparsemap::differentiable_map_rows", "CompositeImplicitAutograd", lambda *inputs: list(MapRows.apply(*inputs))
)
