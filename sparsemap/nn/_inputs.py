"""How the layers read padding and settings, and the precision that they compute in."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from sparsemap._backends.torch_values import through_numpy
from sparsemap._base.arrays import Numbers, Shape, as_setting, check_shape, refuse_proxy
from sparsemap._base.precision import widened
from sparsemap._engine.settings import SettingValues, as_mask


def positive(value: float, name: str) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")
    return value


def tolerance(tol: float | None) -> float | None:
    if tol is not None and not 0 <= tol < math.inf:
        raise ValueError(f"tol must be finite and not negative, not {tol}")
    return tol


def tol_repr(tol: float | None) -> str:
    return "" if tol is None else f", tol={tol}"


def as_tensor(value: Any, name: str) -> Tensor:
    """An input that has no gradient. Unlike in torch, neither the default dtype nor the default device applies."""
    if isinstance(value, Tensor):
        return value
    array = as_setting(value, name)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be numbers, not {array.dtype}; give a tag as its index in the list of tags")
    return torch.from_numpy(array.copy())


def check_floating(tensor: Tensor, name: str) -> None:
    refuse_proxy(tensor)
    if not tensor.is_floating_point():
        raise ValueError(f"{name} must be floating point, not {tensor.dtype}")


def tempered(scores: Tensor, temperature: float) -> Tensor:
    """With the temperature in its scores, a factor's own `solve` agrees with the layer that made it."""
    wide: Tensor = scores if scores.dtype is torch.float32 else widened(scores)
    return wide if temperature == 1 else wide / temperature  # Dividing takes a sixth of a tagger's decoding.


def allowed_parts(allowed: Any, scores: Tensor) -> Tensor:
    """A loss's `allowed`, with the shape of the scores."""
    tensor = as_tensor(allowed, "allowed")
    check_shape(tensor, tuple(scores.shape), "allowed")
    return tensor.expand(scores.shape)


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
        mask = as_tensor(mask, "mask")
        check_shape(mask, shape, "mask")
        real = (mask if mask.dtype == torch.bool else through_numpy(as_mask, mask)).to(device)
    if lengths is not None:
        lengths = as_tensor(lengths, "lengths")
        check_shape(lengths, shape[:-1], "lengths")
        within = through_numpy(lambda values: _within(values, shape[-1]), lengths).to(device)
        real = within if real is None else real & within
    return None if real is None else real.expand(shape)


def _within(lengths: Numbers, n: int) -> Numbers:
    """As a factor reads and checks them."""
    real: Any = SettingValues(lengths.shape, (), {"lengths": lengths}).real(n)
    within: Numbers = real.reshape(*lengths.shape, n)
    return within


def without_padding(states: Tensor, lengths: Any, mask: Any) -> tuple[Tensor, Tensor | None]:
    """The states with zeros for padding, since a weight of zero would not cancel a NaN, and the real positions."""
    check_floating(states, "states")
    if states.ndim < 2:
        raise ValueError(f"states must have shape (..., positions, features), not {tuple(states.shape)}")
    real = real_positions(tuple(states.shape[:-1]), states.device, lengths, mask)
    return states if real is None else torch.where(real[..., None], states, 0), real
