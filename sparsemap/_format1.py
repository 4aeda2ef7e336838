"""Opens format 1, in which version 0.1.0 pickled the private attributes of each object.

Each function upgrades a state of format 1, and returns any other as it is. A graph and its variables and
factors refer to each other, so any of them may be restored while the others are still empty.
"""

from __future__ import annotations

import sys
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from sparsemap._base.stored import State, pack
from sparsemap._engine import model, options, solve
from sparsemap._store import VariableStore

# Format 2 derives these attributes of a factor from its fields.
DERIVED = (
    *("_batch", "_extra_shape", "_flat", "_ignored", "_item", "_length", "_literals", "_priority", "_rule", "_shape"),
    *("_shared", "_sizes", "_valued"),
)


class Setting(NamedTuple):
    array: Any
    rank: int


class Task:
    """Receives the attributes of an object that a Solution held."""


class Options(tuple[Any, ...]):
    def __new__(cls, *fields: Any) -> Options:
        return super().__new__(cls, fields)


Model = Layout = _Half = Task

# Pickles look for those classes in modules that are gone. They find `Extra` where sparsemap.factors.base imports it.
for _gone in ("_core", "_layout", "_model"):
    sys.modules[f"sparsemap.{_gone}"] = sys.modules[__name__]


def upgrade_variables(state: Any) -> State:
    if isinstance(state, dict):
        return state
    old = state[1]
    store, number, literals = _store_of(old["_graph"]), old["_index"], old["_literals"]
    if number is not None:
        store.shapes += [()] * (number + 1 - len(store.shapes))
        store.shapes[number] = literals.shape
        store.size += literals.size
    return pack({"store": store, "literals": literals, "number": number})


def upgrade_graph(graph: object, state: State) -> State:
    if "_variables" not in state or "_masks" not in state:
        return state
    old, store = dict(state), _store_of(graph)
    del old["_variables"], old["_size"]  # Each array of variables enters its own shape.
    store.batch_dims, store.scores, store.values = old.pop("batch_dims"), old.pop("_scores"), old.pop("_values")
    store.masks = [None if mask is None else mask.array for mask in old.pop("_masks")]
    fields = {"store": store, "factors": old.pop("_factors")}
    return {**old, **pack(fields)}


def upgrade_factor(state: Any, names: Collection[str]) -> State:
    """`names` are those of the options that the factor's class stores."""
    old: State = {**state[0], **state[1]} if isinstance(state, tuple) else dict(state)  # A subclass may have slots.
    if "_given" not in old or "_literals" not in old:
        return old
    graph, literals, settings = old.pop("_graph", None), old.pop("_given"), old.pop("_settings")
    if "budget" in names:  # A Budget had bounds if it was given a plain number.
        old["_budget"] = old.pop("_bounds", (None, None))[1]
    if "matrix" in names:  # A Linear took its matrix to be in double precision.
        old["_matrix_rounding"] = old.pop("_matrix_rounding", 0.0)
    keys = {name: f"_{name}" if f"_{name}" in old else name for name in names}
    fields = {
        "scores": old.pop("_scores", None),
        "store": None if graph is None else _store_of(graph),
        "literals": None if graph is None else literals,
        "rank": literals.ndim - len(old.pop("_slices", ())),
        "axis": old.pop("_axis", -1),
        "extras": [tuple(extra) for extra in old.pop("_extras", ())],
        "settings": {name: tuple(setting) for name, setting in settings.items()},
        "options": {name: old.pop(key) for name, key in keys.items() if key in old},
    }
    return {**{name: value for name, value in old.items() if name not in DERIVED}, **pack(fields)}


def upgrade_solution(state: State) -> State:
    if "_factors" not in state:
        return state
    old = dict(state)
    task, layout, factors = old["_task"], old["_layout"], [factor.describe() for factor in old.pop("_factors")]
    shapes = layout.shapes[: layout.n_scores]
    masks = (task.model.masks or [None] * len(shapes)) if old["_lone"] is None else None
    new = solve.Task(model.Model(factors, shapes, masks), task.batch, options.Options(*task.options[:6]))
    lone = factors[0] if masks is None else None
    faces = np.frombuffer(old["_faces"])
    return {**old, "_task": new, "_layout": new.model.layout, "_lone": lone, "_faces": faces, "_free": None}


def upgrade_distribution(state: State) -> State:
    old = dict(state)
    if "_factor" in old:
        old["description"], old["batch_shape"] = old.pop("_factor").describe(), old.pop("_batch")
    return old


def _store_of(graph: object) -> VariableStore:
    """The graph holds its store from the first time that anything asks for it."""
    store: VariableStore = vars(graph).setdefault("_store", VariableStore(0))
    return store
