"""The envelope of a pickled state: the library's fields under one key, with their format, beside the user's attributes.

Each class lists its fields in its `__getstate__`. They and the paths of the classes are the format, and a change to
either needs a new number, a migration, and samples in tests/stored.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection
from typing import Any

FORMAT = 2
KEY = "_sparsemap"

State = dict[str, Any]


def pack(fields: State) -> State:
    return {KEY: {"format": FORMAT, **fields}}


def other_attributes(instance: object, own: Collection[str]) -> State:
    """The attributes that a subclass or a user has added to the library's `own`."""
    attributes = dict(vars(instance))
    for owner in type(instance).__mro__:
        if "__slots__" in vars(owner):
            slots = [name for name, member in vars(owner).items() if inspect.ismemberdescriptor(member)]
            attributes.update({name: getattr(instance, name) for name in slots if hasattr(instance, name)})
    return {name: value for name, value in attributes.items() if name not in own}


def unpack(instance: object, state: State) -> State | None:
    """Set the other attributes, and return the fields. There are none if a subclass has stored all its attributes."""
    fields: State | None = state.get(KEY)
    if fields is not None and fields["format"] > FORMAT:
        raise ValueError(
            f"this {type(instance).__name__} was stored in format {fields['format']}, and this version of sparsemap "
            f"reads formats up to {FORMAT}; upgrade sparsemap to open it"
        )
    for name, value in state.items():
        if name != KEY:
            object.__setattr__(instance, name, value)
    return fields
