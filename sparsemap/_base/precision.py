"""The precisions in which results are summed and returned."""

from __future__ import annotations

from typing import Any

from sparsemap._base.arrays import Array, cast, is_tensor, library

SINGLE_EPS = 2.0**-23


def wide_type(array: Array) -> Any:
    """Half precision becomes float32, since a sum soon overflows float16 or stalls in bfloat16."""
    xp = library(array)
    return xp.promote_types(array.dtype, xp.float32)


def widened(array: Array) -> Array:
    return cast(array, wide_type(array))


def widest_type(array: Array) -> Any:
    """float64, or float32 on a device that refuses it, as Apple's do."""
    xp = library(array)
    if is_tensor(array) and not array.is_cpu:
        try:
            xp.empty(0, dtype=xp.float64, device=array.device)
        except TypeError:
            return xp.float32
    return xp.float64


def rounding_of(*arrays: Array) -> float:
    """The relative error of numbers in the coarsest of these dtypes, which is zero for integers."""
    sizes = [
        float(library(array).finfo(array.dtype).eps)
        for array in arrays
        if (array.is_floating_point() if is_tensor(array) else array.dtype.kind == "f")
    ]
    eps = max(sizes, default=0.0)
    # Half precision is mostly rounded once, from a result in single precision.
    return eps / 2 + 4 * min(eps, SINGLE_EPS)
