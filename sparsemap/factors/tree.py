"""Dependency trees."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, JoinOrder, OracleInputs
from sparsemap._engine.layout import check_size
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.trees.trees import TreeOracle
from sparsemap.factors.base import Factor
from sparsemap.factors.heads import Heads, LabelledHeads

MAX_WORDS = 4096
MAX_CHART_WORDS = 1024  # One pass over a chart takes cubic time, and cannot be interrupted.


def root_column_positions(n: int) -> Numbers:
    """For each [dependent, head] of the square layout, its column in the layout that has the root in column 0."""
    return np.where(np.eye(n, dtype=bool), 0, np.arange(1, n + 1))


def unpacked_positions(n: int) -> Numbers:
    """As `root_column_positions`, for lp-sparsemap's layout, in which a word's row leaves out the word itself."""
    positions = root_column_positions(n)
    return positions - (positions > np.arange(n)[:, None])


class DepTree(Factor):
    """Dependency trees, scored by their arcs.

    Args:
        scores: ``(..., n, n)`` as [dependent, head] with the root arc on the diagonal, or ``(..., n, n + 1)``
            with the root in column 0, where a word's arc to itself is ignored.
        lengths: words in each sentence.
        mask: ``(..., n)``, False for padding words.
        projective: forbid crossing arcs. The root comes before the first word.
        single_root: exactly one word hangs from the root.
        labelled: the scores have one more, last, axis, and each arc takes one label from it.
        siblings: for a projective tree, extra scores as [dependent, head, sibling]: ``(..., n, n, n)``, or with the
            root in column 0, ``(..., n, n + 1, n + 1)``. The sibling is the head's dependent just before this one, from
            the head outwards, so it lies between the two. Other entries are ignored, and labels add no axis.

    The compact form is CoNLL-U heads: 0 is the root, and words count from 1. Padding gets 0. With labels it is
    ``(..., n, 2)``, each word's head and label; gold may also be a tuple of the two.
    """

    _options: ClassVar = {
        "labelled": "labelled",
        "projective": "projective",
        "single_root": "single_root",
        "packed": "_packed",
    }
    _packed = True  # Only a tree that version 0.1.0 stored can have the other layout; see `Heads`.

    @eager
    def __init__(
        self,
        scores: Any,
        lengths: Any = None,
        *,
        mask: Any = None,
        projective: bool = False,
        single_root: bool = True,
        labelled: bool = False,
        siblings: Any = None,
    ) -> None:
        self.labelled = bool(labelled)
        self._attach(scores, 3 if labelled else 2)
        n, cols, n_labels = (*self._item, 1)[:3]
        if n_labels == 0:
            raise ValueError("a labelled DepTree needs at least one label")
        if cols not in (n, n + 1):
            hint = "" if labelled else "; if the last axis holds labels, pass labelled=True"
            raise ValueError(
                f"DepTree needs scores of shape (..., n, n) or (..., n, n + 1), not (..., {n}, {cols}){hint}"
            )
        if n > (most := MAX_CHART_WORDS if projective else MAX_WORDS):
            raise ValueError(f"a {'projective ' * bool(projective)}DepTree takes at most {most} words, not {n}")
        if siblings is not None:
            if not projective:
                raise ValueError(
                    "siblings needs projective=True, since with crossing arcs the best tree is NP-hard to find; "
                    "for a relaxation, add Pair factors to the tree in a FactorGraph"
                )
            check_size(math.prod(self._item) + n * cols * cols)
            self._add_extra("siblings", siblings, (n, cols, cols))
        self.projective, self.single_root = bool(projective), bool(single_root)
        self._set_padding(lengths, mask, n)

    @eager
    def to_networkx(
        self, words: Any = None, relations: Any = None, *, item: int | tuple[int, ...] | None = None
    ) -> Any:
        """One item's best tree, as a networkx graph with arcs from head to dependent. Node 0 is the root."""
        return self.solve(temperature=0.0).to_networkx(words, relations, item=item)

    def describe(self) -> Description:
        n, cols, n_labels = (*self._item, 1)[:3]
        arcs = self._variables().reshape(math.prod(self._slices), n, cols, n_labels)
        # The oracle takes the square layout, with the labels of each arc side by side.
        ignored = None
        if cols != n:
            words = np.arange(n)[:, None]
            arcs, ignored = arcs[:, words, root_column_positions(n)], arcs[:, words, words + 1]
        elif not self._packed:
            arcs = arcs[:, np.arange(n)[:, None], unpacked_positions(n)]
        kind = f"{'projective ' if self.projective else ''}tree{' with a single root' if self.single_root else ''}"
        return self._description(
            f"the arcs form a {kind}",
            self._oracle_inputs,
            (LabelledHeads if self.labelled else Heads)(self._item, self.single_root, self._packed),
            arcs.reshape(len(arcs), n, n * n_labels),
            ignored=ignored,
            join_order=JoinOrder.ONE_BLOCK if self.projective else JoinOrder.BLOCKS_AND_ROWS,
            may_peel=not self.projective,
            family="DepTree",
        )

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        words = settings.real(self._item[0])
        columns = words.repeat(self._item[2], -1) if self.labelled and words is not None else words
        oracle = TreeOracle(self.projective, self.single_root, bool(self._extras), self.labelled)
        return OracleInputs(oracle, words, columns)
