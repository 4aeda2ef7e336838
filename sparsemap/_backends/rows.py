"""What a mapping tells the backends, and how its compiled passes are run on NumPy arrays.

A mapping here is any function that treats each row of scores on its own, so the losses count too. Rows lie along the
last axis. Every array has the rank of the scores and broadcasts against them.

To add a mapping, subclass `Mapping`, make one instance, and pass it to `Rows.map` from a public function.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from sparsemap._base.arrays import Array, Numbers, Shape
from sparsemap._base.memory import empty


class Call(NamedTuple):
    """The inputs of a mapping. Each mapping says what its settings and its two parameters mean."""

    settings: Sequence[float]  # These are plain numbers, which get no gradient.
    scores: Array  # These are in single or double precision.
    mask: Array = None  # It is true where a score counts.
    first: Array = None
    second: Array = None


class Saved(NamedTuple):
    """What the derivatives may read."""

    settings: Sequence[float]
    output: Array  # This is the first result.
    state: Array  # This is the last result if that is a constant, and otherwise None.
    first: Array
    second: Array


class Result(NamedTuple):
    """The form of an array that a mapping returns."""

    per: Literal["score", "row"]
    dtype: str | None = None  # None stands for the dtype of the scores.
    constant: bool = False  # A constant has no derivative.

    def shape(self, scores: Shape) -> Shape:
        return scores if self.per == "score" else (*scores[:-1], 1)

    def allocate(self, scores: Numbers) -> Numbers:
        dtype = scores.dtype if self.dtype is None else np.dtype(self.dtype)
        # An empty row is never visited, so what is not per score must start at zero.
        return empty(scores.shape, dtype) if self.per == "score" else np.zeros(self.shape(scores.shape), dtype)


class Mapping(ABC):
    """One mapping, with every way to compute it. Only `forward` and `backward` see NumPy arrays; the rest see tensors.

    Gradients and tangents come in the order (scores, first, second), and None stands for zeros. `wanted` says which
    of the two parameters need a gradient.
    """

    results: tuple[Result, ...] = (Result("score"),)
    parameter_gradient = Result("row")  # This is the form in which `backward` writes a parameter's gradient.
    saves_parameters = True  # If it does not, the caller may change them before the backward pass.

    def __init__(self, name: str) -> None:
        """Programs that torch has saved hold the name and the settings, so neither may change its meaning."""
        self.name = name
        MAPPINGS[name] = self

    @abstractmethod
    def forward(self, call: Call, results: Sequence[Numbers], threads: int) -> None:
        """Fill the results by the compiled kernel."""

    def backward(self, saved: Saved, grad: Numbers, gradients: Sequence[Any], threads: int) -> None:
        """Fill the gradients that are not None by the compiled kernel, given what `grad_for_kernel` chose.

        The backward operator has room for one parameter, so where both are given only the second can be read.
        """
        raise NotImplementedError(f"{self.name} has no compiled backward pass")

    def grad_for_kernel(self, grads: Sequence[Array], wanted: Sequence[bool]) -> Array:
        """The gradient of a result from which `backward` can do all the work, or None to leave it to `vjp`.

        A mapping that has no `backward` must give None. So does this default if the first result is a constant.
        """
        return grads[0]

    @abstractmethod
    def vjp(self, saved: Saved, grads: Sequence[Array], wanted: Sequence[bool]) -> Sequence[Array]:
        """The gradients of the inputs, in torch operations that can be differentiated again on any device."""

    @abstractmethod
    def jvp(self, saved: Saved, scores: Array, first: Array, second: Array) -> Sequence[Array]:
        """The tangents of the results, in the same kind of operations. The scores always have a tangent."""

    def on_device(self, call: Call) -> Sequence[Array] | None:
        """The results by torch operations that never read a value, or None to copy the rows to the host."""
        return None


class Total(ABC):
    """A loss of all rows together, for scores whose values can be read.

    It is never traced, mapped over or given a tangent. Sparing it the means for those saves a tenth of the time of a
    loss over a vocabulary.
    """

    @abstractmethod
    def forward(self, scores: Numbers, mask: Any, gold: Numbers, threads: int) -> tuple[Numbers, Numbers]:
        """What the gradient needs, which is shaped like the scores, and the loss."""

    @abstractmethod
    def backward(self, output: Numbers, gold: Numbers, grad: float, threads: int) -> Numbers:
        """The gradient of the scores, by the compiled kernel."""

    @abstractmethod
    def vjp(self, output: Array, gold: Array, grads: Sequence[Array]) -> Array:
        """The same from the gradients of both results, in torch operations that can be differentiated again."""


MAPPINGS: dict[str, Mapping] = {}  # torch's operators take no objects, so they look a mapping up by its name.


def aligned(array: Any) -> Any:
    return array if array is None or array.flags.aligned else array.copy()


def forward(
    name: str, settings: Sequence[float], scores: Numbers, mask: Any, first: Any, second: Any, threads: int
) -> list[Numbers]:
    mapping = MAPPINGS[name]
    results = [result.allocate(scores) for result in mapping.results]
    mapping.forward(Call(settings, aligned(scores), mask, aligned(first), aligned(second)), results, threads)
    return results


def backward(
    name: str,
    settings: Sequence[float],
    wanted: Sequence[bool],
    output: Numbers,
    grad: Numbers,
    state: Any,
    parameter: Any,
    threads: int,
) -> list[Numbers]:
    """The gradient of the scores, and then those of the parameters that are wanted."""
    mapping, parameter = MAPPINGS[name], aligned(parameter)
    first = mapping.parameter_gradient.allocate(output) if wanted[0] else None
    second = mapping.parameter_gradient.allocate(output) if wanted[1] else None
    gradients = empty(output.shape, output.dtype), first, second
    grad = aligned(grad.astype(output.dtype, copy=False))
    mapping.backward(Saved(settings, output, state, parameter, parameter), grad, gradients, threads)
    return [gradient for gradient in gradients if gradient is not None]
