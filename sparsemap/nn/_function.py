"""The base of modules that only remember a function's settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn


class FunctionModule(nn.Module):
    """Each setting is an attribute, which may be changed between calls. A tensor moves and is saved with the module."""

    def __init__(self, function: Callable[..., Any], **settings: Any) -> None:
        super().__init__()
        self._function, self._settings = function, tuple(settings)
        for name, value in settings.items():
            if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in self._settings}
        return ", ".join(
            f"{name}={value!r}" for name, value in values.items() if not isinstance(value, Tensor | nn.Module)
        )

    def _apply_function(self, *arrays: Any, **options: Any) -> Tensor:
        result: Tensor = self._function(*arrays, **{name: getattr(self, name) for name in self._settings}, **options)
        return result
