"""Keeps torch.compile out of the structured solvers, without importing torch.

Traced, their NumPy calls would become dozens of tiny graphs. ``torch.compiler.disable`` prevents that, but it takes a
second to load the compiler and it slows each call. So `eager` marks the methods that need it, and the torch backend
supplies it once it finds itself being compiled.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])

_bodies: list[Callable[..., Any]] = []  # What each of the marked methods calls.


def eager(method: Method) -> Method:
    """Make each call of the method one graph break. A property cannot be one: the compiler would give up its caller."""
    number = len(_bodies)
    _bodies.append(method)

    def call(*args: Any, **kwargs: Any) -> Any:
        return _bodies[number](*args, **kwargs)

    # The compiler keeps only a few versions of each code object, so the methods must not share one.
    call.__code__ = call.__code__.replace(co_name=method.__name__)
    return wraps(method)(call)  # type: ignore[return-value]


@cache
def use_for_eager_methods(disable: Callable[..., Any]) -> None:
    _bodies[:] = map(disable, _bodies)
