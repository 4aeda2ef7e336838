"""How the layers read padding and settings, and the precision that they compute in."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from sparsemap._arrays import Numbers, Shape, as_setting, check_shape
from sparsemap._model import as_mask
from sparsemap.factors.settings import Settings
from sparsemap.nn._values import through_numpy


def positive(value: float, name: str) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")
    return value


def check_floating(tensor: Tensor, name: str) -> None:
    if not tensor.is_floating_point():
        raise ValueError(f"{name} must be floating point, not {tensor.dtype}")


def wide_type(tensor: Tensor) -> torch.dtype:
    """Half precision becomes float32."""
    return torch.promote_types(tensor.dtype, torch.float32)


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(wide_type(tensor))


def tempered(scores: Tensor, temperature: float) -> Tensor:
    """With the temperature in its scores, a factor's own `solve` agrees with the layer that made it."""
    return widened(scores) if temperature == 1 else widened(scores) / temperature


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
        mask = torch.as_tensor(as_setting(mask, "mask"))
        check_shape(mask, shape, "mask")
        real = (mask if mask.dtype == torch.bool else through_numpy(as_mask, mask)).to(device)
    if lengths is not None:
        lengths = torch.as_tensor(as_setting(lengths, "lengths"))
        check_shape(lengths, shape[:-1], "lengths")
        within = through_numpy(lambda values: _within(values, shape[-1]), lengths).to(device)
        real = within if real is None else real & within
    return None if real is None else real.expand(shape)


def _within(lengths: Numbers, n: int) -> Numbers:
    """As a factor reads and checks them."""
    real: Any = Settings()._real(lengths.shape, n, {"lengths": lengths})
    within: Numbers = real.reshape(*lengths.shape, n)
    return within


def without_padding(states: Tensor, lengths: Any, mask: Any) -> tuple[Tensor, Tensor | None]:
    """The states with zeros for padding, since a weight of zero would not cancel a NaN, and the real positions."""
    check_floating(states, "states")
    if states.ndim < 2:
        raise ValueError(f"states must have shape (..., positions, features), not {tuple(states.shape)}")
    real = real_positions(tuple(states.shape[:-1]), states.device, lengths, mask)
    return states if real is None else torch.where(real[..., None], states, 0), real
