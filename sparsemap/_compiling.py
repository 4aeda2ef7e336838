"""Keeps torch.compile out of the structured solvers."""

import inspect
from functools import cache
from typing import Any

import torch


@cache
def hide_from_compiler() -> None:
    """Make each public method one graph break. Traced, their NumPy calls would become dozens of tiny graphs.

    Decorators would import torch with the package, and slow every call of those who never compile.
    """
    from sparsemap import Distribution, Factor, FactorGraph, Solution, Variables

    classes: list[Any] = [Distribution, Factor, FactorGraph, Solution, Variables]
    for owner in classes:
        classes += [child for child in owner.__subclasses__() if child.__module__.startswith("sparsemap.")]
        for name, member in list(vars(owner).items()):
            public = not name.startswith("_") or name in ("__init__", "__getitem__", "__invert__")
            # Not properties: after a break at an attribute, the compiler gives up on the rest of the caller.
            if public and inspect.isfunction(member):
                setattr(owner, name, torch.compiler.disable(member))
