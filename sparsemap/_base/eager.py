"""Keeps torch.compile out of the structured solvers, without importing torch.

Traced, their NumPy calls would become dozens of tiny graphs. ``torch.compiler.disable`` prevents that, but it takes a
second to load the compiler and it slows each call. So `eager` marks the methods that need it, and they are all
disabled when the compiler first meets one of them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])

_bodies: list[Callable[..., Any]] = []  # What each of the marked methods calls.
_disabled = False


def is_compiling() -> bool:
    """Whether torch.compile is tracing the caller."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


def eager(method: Method) -> Method:
    """Make each call of the method one graph break. A property cannot be one: the compiler would give up its caller."""
    number = len(_bodies)
    _bodies.append(method)

    def call(*args: Any, **kwargs: Any) -> Any:
        if not _disabled and is_compiling():
            sys.modules["torch"].compiler.disable(_disable_all)()
        return _bodies[number](*args, **kwargs)

    # The compiler keeps only a few versions of each code object, so the methods must not share one.
    call.__code__ = call.__code__.replace(co_name=method.__name__)
    return wraps(method)(call)  # type: ignore[return-value]


def _disable_all() -> None:
    global _disabled
    if not _disabled:
        _bodies[:], _disabled = map(sys.modules["torch"].compiler.disable, _bodies), True
