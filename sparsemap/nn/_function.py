"""The base of modules that only remember a function's settings."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from sparsemap._backends.dispatch import to_numpy
from sparsemap.nn._initial import Start, lost_start, surviving


class FunctionModule(nn.Module):
    """Each setting is an attribute, which may be changed between calls. A tensor moves and is saved with the module."""

    def __init__(self, function: Callable[..., Any], **settings: Any) -> None:
        super().__init__()
        self._function, self._settings = function, tuple(settings)
        self._starts: dict[str, Start] = {}
        for name, value in settings.items():
            if isinstance(value, Tensor):
                self._starts[name] = _start_of(value, name)
            if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
                if torch.get_default_device().type == "meta":
                    value = value.to("meta")
                self.register_buffer(name, surviving(value, self._starts[name]))
            else:
                setattr(self, name, value)

    def reset_parameters(self) -> None:
        """Give each tensor of the module the values that it started with, and reset any module inside it."""
        for name, start in self._starts.items():
            if isinstance(getattr(self, name), Tensor):
                start(getattr(self, name))
        for module in self.modules():
            if module is not self and hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]

    def extra_repr(self) -> str:
        """Internal: the settings that torch prints."""
        values = {name: getattr(self, name) for name in self._settings}
        return ", ".join(
            f"{name}={value!r}" for name, value in values.items() if not isinstance(value, Tensor | nn.Module)
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_starts" not in state:  # Pickles of format 1 have no initial values, so the stored ones stand for them.
            tensors = [*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)]
            self._starts = {name: _start_of(tensor, name) for name, tensor in tensors}

    def _apply_function(self, *arrays: Any, **options: Any) -> Tensor:
        result: Tensor = self._function(*arrays, **{name: getattr(self, name) for name in self._settings}, **options)
        return result


def _start_of(tensor: Tensor, name: str) -> Start:
    return lost_start(name, math.nan, "NaN") if tensor.is_meta else Start(to_numpy(tensor).copy())
