"""The little that must work on both NumPy arrays and tensors, without importing torch."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any  # A NumPy array or a tensor.
Numbers: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def refuse_proxy(value: object) -> None:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.fx.Proxy):
        raise RuntimeError(
            "torch.fx.symbolic_trace cannot trace into sparsemap, which needs shapes and dtypes. "
            "Mark the calling function with torch.fx.wrap, or make the layer a leaf module"
        )


def library(array: Array) -> Any:
    return sys.modules["torch"] if is_tensor(array) else np


def like(model: Array, array: Array) -> Array:
    """The array in the model's library and on its device, and if it is floating-point, in its precision."""
    if not is_tensor(model):
        return array.astype(model.dtype, copy=False) if array.dtype.kind == "f" else array
    tensor = array if is_tensor(array) else library(model).from_numpy(np.require(array, requirements=["C", "W"]))
    return tensor.to(model.device, model.dtype if tensor.is_floating_point() else tensor.dtype)


def as_numpy(value: Any, name: str) -> Numbers:
    """As `np.asarray`, which would drop the mask of a masked array."""
    if type(value) is np.ndarray:
        return value
    if _holds_mask(value):
        raise ValueError(
            f"{name} must not be a numpy.ma masked array: pass .filled(...), and mark padding with a mask "
            "that is True for real positions, or forbid parts with a score of -inf"
        )
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular: pad or broadcast its pieces to one shape") from error


def _holds_mask(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(_holds_mask(piece) for piece in value if not isinstance(piece, (int, float)))
    return isinstance(value, np.ndarray) and isinstance(value, np.ma.MaskedArray)


def as_scores(value: Any, name: str) -> Array:
    """The value as a floating-point array or tensor."""
    refuse_proxy(value)
    if is_tensor(value):
        if value.is_floating_point():
            return value
        if not value.is_complex():
            torch = library(value)  # A default of half precision would round whole numbers past 256.
            return value.to(torch.promote_types(torch.get_default_dtype(), torch.float32))
    else:
        value = as_numpy(value, name)
        if value.dtype.kind in "fiub":
            return value if value.dtype.kind == "f" else value.astype(np.float64)
    raise ValueError(f"{name} must be real numbers, not {value.dtype}")


def in_one_library(values: Sequence[Any], name: str) -> tuple[Any, list[Array]]:
    arrays = [as_scores(value, name) for value in values]
    if len({is_tensor(array) for array in arrays}) > 1:
        raise ValueError(f"{name} must be all tensors or all NumPy arrays")
    return library(arrays[0]), arrays


def as_setting(value: Any, name: str = "gold, a mask or lengths") -> Array:
    """A discrete input, which has no gradient, as an array or tensor."""
    return value.detach() if is_tensor(value) else as_numpy(value, name)


def check_not_boolean(value: Any, name: str) -> None:
    """A flag or a mask in the wrong place would count as 0 or 1."""
    if is_tensor(value):
        boolean = value.dtype == library(value).bool
    else:
        boolean = isinstance(value, (bool, np.bool_)) or (isinstance(value, np.ndarray) and value.dtype.kind == "b")
    if boolean:
        raise ValueError(f"{name} must be numeric, not boolean; pass flags and masks by name")


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    tail = target[max(len(target) - len(shape), 0) :]
    return shape == tail or (len(shape) == len(tail) and all(a in (1, b) for a, b in zip(shape, tail, strict=True)))


def check_shape(array: Array, target: Shape, name: str) -> None:
    if not broadcasts_to(tuple(array.shape), target):
        raise ValueError(f"{name} has shape {tuple(array.shape)}, which does not broadcast to {target}")


def expand(array: Array, shape: Shape) -> Array:
    return array if array.shape == shape else library(array).broadcast_to(array, shape)


def sum_to(array: Array, shape: Shape) -> Array:
    """The inverse of `expand` for a gradient."""
    padded = (1,) * (array.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1 != array.shape[axis])
    return (array.sum(axes) if axes else array).reshape(shape)


def cast(array: Array, dtype: Any) -> Array:
    if array.dtype == dtype:
        return array
    return array.to(dtype) if is_tensor(array) else array.astype(dtype)


def detached(array: Array) -> Array:
    return array.detach() if is_tensor(array) else array


def move_axis(array: Array, source: int, target: int) -> Array:
    """torch has moveaxis too, but not under vmap."""
    return array.movedim(source, target) if is_tensor(array) else np.moveaxis(array, source, target)


def take_along_rows(array: Array, indices: Array) -> Array:
    return array.gather(-1, indices) if is_tensor(array) else np.take_along_axis(array, indices, -1)


def flatten_batch(array: Numbers, batch: Shape, dtype: Any) -> Numbers:
    """One contiguous, aligned row for each batch item."""
    rows = array.reshape(math.prod(batch), math.prod(array.shape[len(batch) :]))
    return np.ascontiguousarray(rows, dtype) if rows.flags.aligned else rows.astype(dtype, order="C")


def positions_of(literals: Numbers) -> Numbers:
    """A literal is a variable's position, or ~position for its negation."""
    return np.where(literals < 0, ~literals, literals)


def item_name(item: int, batch: Shape) -> str:
    """The start of a message about one item."""
    if not batch:
        return ""
    index = tuple(int(i) for i in np.unravel_index(item, batch))
    return f"batch item {index[0] if len(index) == 1 else index}: "
