"""How the layers read padding and settings, and the precision that they compute in."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from sparsemap._arrays import Shape, check_shape


def positive(value: float, name: str) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")
    return value


def check_floating(tensor: Tensor, name: str) -> None:
    if not tensor.is_floating_point():
        raise ValueError(f"{name} must be floating point, not {tensor.dtype}")


def widened(tensor: Tensor) -> Tensor:
    """Half precision becomes float32."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def pair(value: Any, name: str) -> Any:
    if value is None:
        return None, None
    if not (isinstance(value, tuple | list) and len(value) == 2):
        raise ValueError(f"{name} must be a tuple of two, one for each axis of positions")
    return value


def real_positions(shape: Shape, device: torch.device, lengths: Any, mask: Any) -> Tensor | None:
    """The mask of shape ``(..., n)`` that is False on padding; None if there is none."""
    real = None
    if mask is not None:
        mask = torch.as_tensor(mask, device=device)
        check_shape(mask, shape, "mask")
        if mask.dtype != torch.bool and ((mask != 0) & (mask != 1)).any():
            raise ValueError("mask must hold True or 1 for real positions, and False or 0 for padding")
        real = mask.bool()
    if lengths is not None:
        lengths = torch.as_tensor(lengths)
        check_shape(lengths, shape[:-1], "lengths")
        invalid = (lengths < 0) | (lengths > shape[-1]) | (lengths % 1 != 0)
        if invalid.any():
            raise ValueError(f"lengths must be whole numbers from 0 to {shape[-1]}, not {lengths[invalid][0].item():g}")
        within = torch.arange(shape[-1], device=device) < lengths.to(device)[..., None]
        real = within if real is None else real & within
    return None if real is None else real.expand(shape)


def without_padding(states: Tensor, lengths: Any, mask: Any) -> tuple[Tensor, Tensor | None]:
    """The states with zeros for padding, since a weight of zero would not cancel a NaN, and the real positions."""
    check_floating(states, "states")
    if states.ndim < 2:
        raise ValueError(f"states must have shape (..., positions, features), not {tuple(states.shape)}")
    real = real_positions(tuple(states.shape[:-1]), states.device, lengths, mask)
    return states if real is None else torch.where(real[..., None], states, 0), real
