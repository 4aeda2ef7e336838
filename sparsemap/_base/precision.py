"""The precisions in which results are summed and returned."""

from __future__ import annotations

from typing import Any

from sparsemap._base.arrays import Array, cast, is_tensor, library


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
