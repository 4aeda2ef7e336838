"""Reads the arguments of a task, for factors and graphs alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsemap._backends.dispatch import as_constant, backend_of
from sparsemap._base.arrays import Array, Numbers, Shape, as_setting, check_shape, is_tensor
from sparsemap._engine.description import Description
from sparsemap._engine.forms import CompactForm
from sparsemap._engine.gold import Piece, Role
from sparsemap._engine.model import Model
from sparsemap._store import VariableStore


def gold_piece(gold: Any, form: CompactForm, slices: Shape, literals: Numbers) -> Piece:
    gold = form.gather(gold)
    # The loss depends smoothly on real-valued gold, but has no gradient for it.
    return Piece(as_constant(gold, "gold") if form.valued else as_setting(gold, "gold"), form, slices, literals)


def parts_piece(value: Any, literals: Numbers, role: Role) -> Piece:
    """`allowed` or a margin."""
    array = as_constant(value, "margin") if role is Role.MARGIN else as_setting(value, "allowed")
    return Piece(array, CompactForm(literals.shape), (), literals, role)


def is_array(margin: Any) -> bool:
    """Whether it is more than one number. Under `vmap`, a tensor without axes may be."""
    if type(margin) is float:
        return False
    return isinstance(margin, list | tuple) or np.ndim(margin) > 0 or not backend_of(margin).can_read(margin)


def model_of(store: VariableStore, factors: Sequence[Description]) -> tuple[Model, Shape, list[Array | None]]:
    """The model of some factors over a graph's variables, its batch shape, and its scores and extra scores."""
    model = Model(factors, tuple(store.shapes), store.mask_settings())
    batch, arrays = store.batch, store.scores.copy()
    for factor in factors:
        for extra in factor.extras:
            arrays.append(extra.array)
            if extra.array is not None:
                check_shape(extra.array, batch + extra.shape, extra.name)
    if all(scores is None for scores in store.scores):
        like: Array = next((array for array in arrays if array is not None), np.zeros(()))
        arrays[0] = like.new_zeros(()) if is_tensor(like) else np.zeros((), like.dtype)
    return model, batch, arrays
