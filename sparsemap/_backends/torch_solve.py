"""Factors and graphs under torch: autograd Functions over the NumPy engine.

`Solve` keeps the face of the optimum beside the marginals. `Jacobian` multiplies by the Jacobian on that face,
which is symmetric and locally constant, so it serves as its own backward and jvp, to any order.

Tracked parameters add their slopes to both, as `_engine/parameters.py` explains. A tracked matrix is also an input of
`Jacobian`, which is not constant in it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from sparsemap._backends import torch_values
from sparsemap._backends.torch_arrays import read, threads, to_tensor
from sparsemap._backends.torch_modes import (
    Function,
    Tensors,
    forward_mode,
    is_followed,
    is_unwrapped,
    mapped_first,
    refuse_tracers,
)
from sparsemap._base.arrays import Array, Numbers, detached, expand
from sparsemap._base.precision import wide_type, widened
from sparsemap._engine import solve as engine
from sparsemap._engine.layout import Layout
from sparsemap._engine.parameters import Candidate, ParameterLayout
from sparsemap._engine.solve import Outputs, Task


def solve(task: Task, arrays: Sequence[Array]) -> Outputs:
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(solve)(task, arrays)  # type: ignore[no-any-return]
    if task.model.candidates:
        task, arrays = _with_parameters(task, arrays)
    *marginals, value, report, faces = Solve.apply(task, *_inputs(task, arrays))
    if is_unwrapped(report):
        report, faces = report.numpy(), faces.numpy()
    return Outputs(marginals[: len(task.model.layout.shapes)], value, report, faces)


def decode(task: Task, arrays: Sequence[Array]) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(decode)(task, arrays)
    return Decode.apply(task, *_inputs(task, arrays))


def _with_parameters(task: Task, arrays: Sequence[Array]) -> tuple[Task, Sequence[Array]]:
    """Track the parameters that may need a derivative. The bounds among them join the scores."""
    settings = [setting.array for setting in task.model.settings]
    wanted = [each.setting for each in task.model.candidates if isinstance(settings[each.setting], Tensor)]
    wanted = [index for index in wanted if torch_values.is_followed(settings[index])]
    if not any(isinstance(array, Tensor) for array in arrays):
        device = settings[wanted[0]].device
        arrays = [None if array is None else torch.tensor(array.copy(), device=device) for array in arrays]
    if not wanted or task.options.integral:  # The best 0/1 assignment stays put when its constraints move a little.
        return task, arrays
    model, first = task.model.tracking(wanted, 2 if task.gold else 1), _first_tensor(arrays)
    assert model.parameters is not None
    bounds = [
        settings[each.setting].to(first.device, wide_type(first))
        if each.setting in wanted and each.parameter.matrix is None
        else None
        for each in model.parameters.tracked
    ]
    return replace(task, model=model), [*arrays, *bounds * model.parameters.solves]


def _inputs(task: Task, arrays: Sequence[Array]) -> list[Any]:
    """The scores as tensors with all the batch axes, and then the settings, which vmap may map over too."""
    refuse_tracers()
    first, inputs = _first_tensor(arrays), []
    for array, shape in zip(arrays, task.model.full_layout.shapes, strict=True):
        if array is not None:
            if not isinstance(array, Tensor):
                array = torch.tensor(array.copy(), dtype=first.dtype, device=first.device)
            if array.device != first.device:
                raise ValueError(f"scores must all be on one device, not on {first.device} and {array.device}")
            array = expand(array, task.batch + shape)
        inputs.append(array)
    settings = [setting.array for setting in task.settings]
    if task.model.candidates:
        matrices = [each.setting for each in _matrices(task.model.full_layout)]
        for index in (each.setting for each in task.model.candidates if each.setting not in matrices):
            settings[index] = detached(settings[index])
    return inputs + settings


def _matrices(layout: Layout | ParameterLayout) -> Sequence[Candidate]:
    return layout.matrices if isinstance(layout, ParameterLayout) else ()


def _first_tensor(values: Sequence[Any]) -> Tensor:
    return next(value for value in values if isinstance(value, Tensor))


def _to_tensors(layout: Layout | ParameterLayout, arrays: Sequence[Numbers], like: Sequence[Any]) -> list[Tensor]:
    """Tensors like their counterparts, or where those are None, like the first. Slopes are never in half precision."""
    models = [_first_tensor(like) if model is None else model for model in like]
    dtypes = [model.dtype for model in models]
    if isinstance(layout, ParameterLayout):
        start = len(layout.base.shapes)
        dtypes[start:] = [wide_type(models[0])] * (len(models) - start)
    return list(map(to_tensor, arrays, models, dtypes))


def _mapped_setting(setting: Any, dim: int | None, rank: int) -> Any:
    """With vmap's axis first, and `rank` axes in all."""
    if dim is None:
        return setting
    moved = setting.movedim(dim, 0)
    return moved[(slice(None), *[None] * (rank - moved.ndim))]


def _mapped_task(size: int, dims: Sequence[int | None], args: Sequence[Any]) -> list[Any]:
    """The arguments of `Solve` or `Decode`, with vmap's axis as the first batch axis."""
    task, n = replace(args[0], batch=(size, *args[0].batch)), len(args[0].model.full_layout.shapes) + 1
    ranks = [len(task.batch) + setting.rank for setting in task.settings]
    return [task, *mapped_first(args[1:n], dims[1:n], size), *map(_mapped_setting, args[n:], dims[n:], ranks)]


def _multiply(ctx: Any, vectors: Sequence[Tensor | None], matrices: Sequence[Tensor]) -> list[Any]:
    """The product of the Jacobian with one vector for each array of scores. None stands for zeros."""
    if all(vector is None for vector in vectors):
        return list(vectors)
    refuse_tracers()
    # `apply` would add a tenth to the time of an easy batch.
    multiply = Jacobian.apply if is_followed(ctx.face[0], *vectors, *matrices) else Jacobian.forward
    return list(multiply(ctx.layout, *ctx.face, *vectors, *matrices))


def _keep_face(ctx: Any, layout: Layout | ParameterLayout, face: Sequence[Tensor]) -> None:
    """The face is not among the saved tensors, which cannot be read once the caller has changed the marginals."""
    ctx.layout, ctx.face, ctx.count, ctx.matrices = layout, face, len(layout.shapes), _matrices(layout)
    ctx.set_materialize_grads(False)


def _save(ctx: Any, *tensors: Tensor | None) -> None:
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def _matrix_gradients(ctx: Any, products: Sequence[Any], saved: Sequence[Any]) -> list[Tensor | None]:
    """`saved` holds the Function's outputs and then the matrices."""
    matrices = saved[ctx.count :]
    gradients = ctx.layout.matrix_gradients(products, saved, [tuple(matrix.shape) for matrix in matrices])
    pairs = zip(gradients, matrices, strict=True)
    return [gradient.to(matrix) if isinstance(gradient, Tensor) else None for gradient, matrix in pairs]


def _pushed(ctx: Any, tangents: Sequence[Any], matrix_tangents: Sequence[Any], saved: Sequence[Any]) -> Sequence[Any]:
    if not ctx.matrices:
        return tangents
    model = saved[ctx.count - 1]
    moved = [None if tangent is None else tangent.to(model) for tangent in matrix_tangents]
    pushed: list[Any] = ctx.layout.pushed(tangents, moved, saved)
    return pushed


def _mean(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """The second is the first, or a sum of it and more."""
    if first is second or second is None:
        return first
    return second / 2 if first is None else (first + second) / 2


class Solve(Function):
    """Returns the marginals of each array, the value and the face: a report with a row for each item, and flat data."""

    @staticmethod
    def forward(task: Task, *inputs: Any) -> tuple[Tensor, ...]:
        layout = task.model.full_layout
        given = inputs[: len(task.model.layout.shapes)] + inputs[len(layout.shapes) :]
        arrays, value, report, faces = engine.forward(task, list(map(read, given)), threads())
        marginals = _to_tensors(layout, arrays, inputs[: len(arrays)])
        value = to_tensor(value, marginals[0], wide_type(marginals[0]))
        return (*marginals, value, torch.from_numpy(report), torch.from_numpy(faces))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        task, (*marginals, _, report, faces) = inputs[0], output
        ctx.n_summed, ctx.weight = task.n_summed, task.weight
        ctx.mark_non_differentiable(report, faces)
        _keep_face(ctx, task.model.full_layout, (report, faces))
        _save(ctx, *marginals, *(inputs[1 + ctx.count + each.setting] for each in ctx.matrices))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        needed, count, value_grad = ctx.needs_input_grad[1:], ctx.count, grads[ctx.count]
        saved = ctx.saved_tensors if ctx.matrices or value_grad is not None else ()
        products = _multiply(ctx, grads[:count], saved[count:])
        results = products + [None] * (len(needed) - count)
        if value_grad is not None:
            # The value is a maximum, so its gradient is the maximiser.
            scale = value_grad * ctx.weight
            for i, marginals in enumerate(saved[:count]):
                if needed[i] or (ctx.matrices and i >= len(ctx.layout.base.shapes)):
                    direct = marginals * scale[(..., *[None] * (marginals.ndim - scale.ndim))]
                    results[i] = direct if results[i] is None else results[i] + direct
        if ctx.matrices:
            # The value's share is quadratic in the slopes, so it counts half.
            gradients = _matrix_gradients(ctx, list(map(_mean, products, results)), saved)
            for each, gradient in zip(ctx.matrices, gradients, strict=True):
                results[count + each.setting] = gradient
        return None, *(result if flag else None for result, flag in zip(results, needed, strict=True))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        shapes, count = ctx.layout.shapes, ctx.count
        matrix_tangents = [tangents[1 + count + each.setting] for each in ctx.matrices]
        with forward_mode(ctx) as saved:
            marginals, pushed = saved[:count], _pushed(ctx, tangents[1 : count + 1], matrix_tangents, saved)
            products = _multiply(ctx, pushed, saved[count:])
            value: Any = sum(
                torch.where(marginal == 0, 0, widened(marginal) * tangent)
                .unsqueeze(-1)
                .flatten(-1 - len(shape) - ctx.n_summed)
                .sum(-1)
                for marginal, tangent, shape in zip(marginals, map(_mean, tangents[1:], pushed), shapes, strict=True)
                if tangent is not None
            )
            cast = [p if p is None else p.to(m.dtype) for p, m in zip(products, marginals, strict=True)]
            return (*cast, (value * ctx.weight).to(wide_type(marginals[0])), None, None)

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int | None, ...]]:
        outputs = Solve.apply(*_mapped_task(info.batch_size, dims, args))
        return outputs, (*[0] * (len(outputs) - 1), None)


class Jacobian(Function):
    """It takes a vector for each of the layout's arrays, and then the tracked matrices."""

    @staticmethod
    def forward(layout: Layout | ParameterLayout, report: Tensor, faces: Tensor, *arrays: Any) -> tuple[Tensor, ...]:
        vectors = arrays[: len(layout.shapes)]
        if not all(vector is None or is_unwrapped(vector) for vector in vectors):
            raise RuntimeError(
                "could not read a gradient; in place of vectorize=True or is_grads_batched=True, use torch.func"
            )
        products = engine.backward(layout, read(report.contiguous()), read(faces), list(map(read, vectors)), threads())
        return tuple(_to_tensors(layout, products, vectors))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        _keep_face(ctx, inputs[0], inputs[1:3])
        if ctx.matrices:
            start = len(ctx.layout.base.shapes)
            _save(ctx, *[None] * start, *output[start:], *inputs[3 + ctx.count :])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        saved = ctx.saved_tensors if ctx.matrices else ()
        products = _multiply(ctx, grads, saved[ctx.count :])
        results = None, None, None, *products, *(_matrix_gradients(ctx, products, saved) if ctx.matrices else ())
        return tuple(result if needed else None for result, needed in zip(results, ctx.needs_input_grad, strict=True))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        with forward_mode(ctx) as saved:
            pushed = _pushed(ctx, tangents[3 : 3 + ctx.count], tangents[3 + ctx.count :], saved)
            return tuple(_multiply(ctx, pushed, saved[ctx.count :]))

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int, ...]]:
        layout, n = args[0], 3 + len(args[0].shapes)
        report, *vectors = mapped_first((args[1], *args[3:n]), (dims[1], *dims[3:n]), info.batch_size)
        ranks = [report.ndim - 1 + each.rank for each in _matrices(layout)]
        matrices = map(_mapped_setting, args[n:], dims[n:], ranks)
        return Jacobian.apply(layout, report, args[2], *vectors, *matrices), (0,) * len(vectors)


class Decode(Function):
    """It has no derivative, and is a Function only so that torch.func unwraps its inputs."""

    @staticmethod
    def forward(task: Task, *inputs: Any) -> tuple[Tensor, ...]:
        first = _first_tensor(inputs)
        return tuple(to_tensor(array, first) for array in engine.decode(task, list(map(read, inputs)), threads()))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.mark_non_differentiable(*output)
        ctx.n_outputs = len(output)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        return (None,) * int(ctx.n_outputs)

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int, ...]]:
        outputs = Decode.apply(*_mapped_task(info.batch_size, dims, args))
        return outputs, (0,) * len(outputs)
