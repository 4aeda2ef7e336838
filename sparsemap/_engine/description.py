"""The record by which a factor describes itself. It is all that the rest of the library knows of a factor.

A *part* is one entry of a structure, such as an arc, and has one score. An *item* is one problem of the batch. In a
graph, one factor may stand for several of the same shape, its *slices*. A *literal* is a variable's position among
an item's scores, or ``~position`` for its negation.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from enum import IntEnum
from typing import NamedTuple

from sparsemap._base.arrays import Array, Numbers, Shape, move_axis
from sparsemap._engine.forms import CompactForm
from sparsemap._engine.parameters import Parameter
from sparsemap._engine.settings import Setting, SettingValues
from sparsemap._ext.oracle import Oracle


class Extra(NamedTuple):
    """Scores of parts that are not penalised, such as transitions."""

    name: str
    array: Array | None  # None stands for zeros.
    shape: Shape  # What the array broadcasts to after the batch axes. It starts with the slices.


class OracleInputs(NamedTuple):
    """A factor's oracle, and what it reads in one batch. Arrays are laid out as `SettingValues` gives them.

    Masks are False for padding. The oracle sees only the rows and columns that are left, but it does see the parts
    that `part_mask` rules out, as forbidden ones.
    """

    oracle: Oracle
    row_mask: Numbers | None = None
    col_mask: Numbers | None = None
    part_mask: Numbers | None = None
    settings: Numbers | None = None  # Any float64 numbers, such as a budget.


class JoinOrder(IntEnum):
    """The order in which a graph's factors join its program.

    The first factor to ask for some variables gets them as its block. Later ones must use rows or copies of the
    variables, so the factors that gain most from a block go first.
    """

    REAL_VALUED = 0  # Its variables need not lie in [0, 1], so no other factor may bound them first.
    ONE_BLOCK = 1  # Only its oracle describes it.
    BLOCKS_AND_ROWS = 2
    EXACT_COUNT = 3
    UPPER_COUNT = 4
    LOWER_COUNT = 5
    ROWS = 6
    OWN_BOUNDS = 7  # Variables that no earlier factor has put in [0, 1] get its bounds.
    LAST = 8


class Description(NamedTuple):
    """`Factor.describe` makes one for each solve. The fields with defaults suit a structure with a 0/1 MAP oracle."""

    owner: object  # The factor. It names itself in messages, and is the key of its extra marginals.
    variables: Numbers  # The int32 literals as the caller laid them out, with shape (*slices, *form.parts_shape).
    slices: Shape
    axis: int  # The axis of the caller's scores that the factor moved to the end.
    settings: Mapping[str, Setting]
    extras: tuple[Extra, ...]  # The last are the main ones, which `extra_marginals` and `update` refer to.

    literals: Numbers  # The literals as the oracle sees them, with shape (slices, rows, columns).
    oracle_inputs: Callable[[SettingValues], OracleInputs]
    form: CompactForm
    rule: str  # What makes a structure valid, as a clause for messages.

    ignored: Numbers | None = None  # The literals of `variables` that stand for no part. A graph keeps them off.
    has_map: bool = True  # False if there is no MAP oracle, because the vertices may be fractional.
    is_structure: bool = True  # Whether method="active-set" applies to it in a graph that has other factors.
    join_order: JoinOrder = JoinOrder.ONE_BLOCK
    may_peel: bool = False  # Whether its vertices can be peeled or split off its marginals, without the active set.
    # For a structure that depends only on the scores' order and on their narrow gaps. It takes an item's scores, which
    # of them are real, and a width, and returns scores in which no gap is wider than that.
    close_gaps: Callable[[Numbers, Numbers, float], Numbers] | None = None

    # Only plots and networkx exports read these.
    family: str = ""  # The library's class whose pictures suit it.
    padded_axes: tuple[str, ...] = ("",)  # For each leading axis of its parts, the prefix of its lengths and mask.
    # If its parts are a graph's edges, this gives the start and end of each, as the caller named them.
    edges: Callable[[], list[tuple[Hashable, Hashable]]] | None = None

    # Partial gold cannot be enforced through the scores of real values. Given those that are known, as (items, slices,
    # parts) with -100 for the others and NaN for padding, this is `oracle_inputs` for the structures that have them.
    pin: Callable[[Numbers, SettingValues], OracleInputs] | None = None

    # The settings that can get gradients, in the order in which the oracle numbers its arrays of parameters.
    parameters: tuple[Parameter, ...] = ()

    @property
    def name(self) -> str:
        return type(self.owner).__name__

    def choice_shape(self, labels: Numbers | None) -> Shape:
        """The shape of one structure's choices, given the form's labels."""
        return self.variables.shape if labels is None else labels.shape[:1]

    def from_caller(self, array: Array) -> Array:
        """Move the caller's axis to the end."""
        return array if self.axis == -1 else move_axis(array, self.axis, -1)

    def to_caller(self, array: Array) -> Array:
        return array if self.axis == -1 else move_axis(array, -1, self.axis)
