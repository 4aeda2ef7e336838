"""Initial values that survive a build on the meta device.

transformers builds a model there, and gives `torch.empty_like` memory to each tensor that the checkpoint lacks. It then
initialises only the layers that it knows, and never calls `reset_parameters`. So on the meta device our tensors are
placeholders, for which `empty_like` gives the initial values. Whatever replaces a placeholder is an ordinary tensor.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparsemap._base.arrays import Numbers

Initialiser = Callable[[Tensor], object]


@dataclass(frozen=True, eq=False)
class Start:
    """An initialiser that writes given values, or one value everywhere. `warning` says why they are a guess."""

    values: Numbers
    warning: str | None = None

    @torch.no_grad()
    def __call__(self, tensor: Tensor) -> None:
        if self.warning and not tensor.is_meta:
            warnings.warn(self.warning, stacklevel=2)
        # The writing starts in nn.init, which transformers stops from touching the tensors that it has loaded.
        if len(np.unique(self.values)) == 1:
            nn.init.constant_(tensor, float(self.values.flat[0]))
        else:
            nn.init.constant_(tensor, math.nan)
            values = torch.tensor(self.values, dtype=tensor.dtype, device=tensor.device).reshape(tensor.shape)
            tensor.copy_(torch.where(tensor.isnan(), values, tensor))


def lost_start(name: str, guess: float, meaning: str) -> Start:
    """For a setting that was given as a tensor on the meta device."""
    return Start(
        np.array(guess),
        f"{name} was made on the meta device, which holds no values, so unless a checkpoint supplies it, it is "
        f"{meaning}. To keep its values, make it with device='cpu'",
    )


class _Placeholder(Tensor):
    initialise: Initialiser

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Like a parameter, it gives ordinary tensors.
        result = nn.Parameter.__torch_function__(func, types, args, kwargs or {})  # type: ignore[no-untyped-call]
        if func is torch.empty_like and args and not result.is_meta:
            args[0].initialise(result)
        return result

    def __deepcopy__(self, memo: Any) -> Any:
        twin = self.detach().clone()
        if isinstance(self, nn.Parameter):
            twin = nn.Parameter(twin, self.requires_grad)
        return surviving(twin, self.initialise)


class _ParameterPlaceholder(_Placeholder, nn.Parameter):
    def __new__(cls, data: Tensor, requires_grad: bool = True, initialise: Initialiser | None = None) -> Any:
        """accelerate wraps loaded values in the class of the parameter that they replace."""
        if initialise is None or not data.is_meta:
            return nn.Parameter(data, requires_grad)
        placeholder = super().__new__(cls, data, requires_grad)
        placeholder.initialise = initialise
        return placeholder


def surviving(tensor: Tensor, initialise: Initialiser) -> Any:
    """The parameter or buffer itself, or on the meta device a placeholder for it."""
    if not tensor.is_meta:
        return tensor
    if isinstance(tensor, nn.Parameter):
        return _ParameterPlaceholder(tensor.detach(), tensor.requires_grad, initialise)
    placeholder = tensor.as_subclass(_Placeholder)
    placeholder.initialise = initialise
    return placeholder
