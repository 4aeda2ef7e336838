"""What the reference documents: the names in each public module's `__all__`, and their classes' public members."""

import importlib
import inspect
from functools import cached_property

MODULES = ["sparsemap", "sparsemap.nn", "sparsemap.decoding", "sparsemap.plot", "sparsemap.lpsmap"]


def public_names():
    modules = map(importlib.import_module, MODULES)
    return {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}


def public_members():
    """Each method or property once, under the class that defines it. A docstring can start with `Internal:`."""
    classes = {base for value in public_names().values() if inspect.isclass(value) for base in value.__mro__}
    members = {
        f"{owner.__module__}.{owner.__name__}.{name}": member
        for owner in classes
        if owner.__module__.startswith("sparsemap")
        for name, member in vars(owner).items()
        if not name.startswith("_")
        and (inspect.isfunction(member) or isinstance(member, property | cached_property))
        and not any((getattr(base, name, None).__doc__ or "").startswith("Internal:") for base in owner.__mro__)
    }
    return dict(sorted(members.items()))
