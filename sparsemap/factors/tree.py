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

    In a tree, each of `n` words has one *head*, which is another word or the root, and there is no cycle. A word is a
    *dependent* of its head. The scores are indexed `[dependent, head]`, in one of two layouts:

    - In `(..., n, n + 1)`, column 0 is the root, and column 1 is the first word. A word's arc to itself is ignored.
    - In `(..., n, n)`, column 0 is the first word, and each word's arc from the root is on the diagonal.

    In a graph, the first layout is easier to constrain, since a word's column holds only its dependents. For example,
    `Budget(u[:, 1:], 2, dim=0)` allows each word at most two.

    **Compact form.** `(..., n)`, the head of each word as in CoNLL-U: 0 is the root, and words count from 1. With
    labels it is `(..., n, 2)`, each word's head and label, and gold may also be a tuple `(heads, labels)`. Padding gets
    0. In gold, a head and its label may each be -100, for unknown.

    **Siblings.** A second-order parser also scores neighbouring dependents of one head. Go through the dependents on
    one side of a head, from the head outwards. A word's *sibling* is the dependent just before it, so it lies between
    the word and the head. The nearest dependent on each side has no sibling. The root stands before the first word, and
    with `single_root=False` its dependents are siblings too.

    `siblings` is indexed `[dependent, head, sibling]`, and its last two axes are numbered like the scores' columns:

    - For scores of `(..., n, n + 1)` it is `(..., n, n + 1, n + 1)`. The root's entries are `siblings[d, 0, s]`.
    - For scores of `(..., n, n)` it is `(..., n, n, n)`. The root's entries are `siblings[d, d, s]`.

    Entries whose sibling does not lie between the other two are ignored. Labels add no axis to `siblings`, and gold is
    still the heads. `Solution.extra_marginals` has the marginals of the triples. SuPar's
    `Dependency2oCRF((s_arc, s_sib))` has the same trees and scores as
    `DepTree(s_arc[:, 1:], projective=True, siblings=s_sib[:, 1:])`. For siblings with crossing arcs, or for
    grandparents, add `Pair` factors to the tree in a `FactorGraph`.

    Args:
        scores: `(..., n, n + 1)` or `(..., n, n)`, the scores of the arcs. `n` may be up to 4,096, or 1,024 for a
            projective tree, or 510 with siblings.
        lengths: `(...)`, the number of words in each sentence, not counting the root. The rest are padding.
        mask: `(..., n)`, False for padding words. It may have gaps, and the words keep their numbers in the compact
            form.
        projective: Forbid crossing arcs, in gold too. The root stands before the first word. `nearest` makes gold
            projective.
        single_root: Exactly one word has the root as its head. If False, any number from one up may.
        labelled: The scores have one more axis at the end, and each arc takes one label from it.
        siblings: Extra scores for siblings, as described above. They need `projective=True`.

    Examples:
        >>> import numpy as np
        >>> from sparsemap import DepTree
        >>> scores = [[0.0, 0.0, 1.0],  # Word 1 prefers word 2 as its head.
        ...           [1.0, 1.0, 0.0]]  # Word 2 likes the root and word 1 equally.
        >>> DepTree(scores).argmax().tolist()
        [2, 0]
        >>> DepTree(scores).solve().marginals.round(2).tolist()
        [[0.25, 0.0, 0.75], [0.75, 0.25, 0.0]]

        With labels, each word gets a head and a label.

        >>> scores = np.zeros((2, 3, 4))
        >>> scores[0, 2, 3] = scores[1, 0, 1] = 1.0
        >>> DepTree(scores, labelled=True).argmax().tolist()
        [[2, 3], [0, 1]]

        This sibling score rewards word 1 for having word 2 and then word 3 as dependents.

        >>> siblings = np.zeros((3, 4, 4))
        >>> siblings[2, 1, 2] = 5.0
        >>> DepTree(np.zeros((3, 4)), projective=True, siblings=siblings).argmax().tolist()
        [0, 1, 1]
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
        """Export one item's best tree as a networkx graph. `Solution.to_networkx` exports marginals in the same way.

        Args:
            words: The `label` of each word's node. By default it is the word's number.
            relations: For a labelled tree, the name of each label.
            item: The index of the item in the batch, as a tuple if there are several batch axes. It is needed if the
                batch has more than one item.

        Returns:
            A `networkx.DiGraph` in which node 0 is the root and words count from 1. Edges run from head to dependent,
            and have a `weight`. In a labelled tree, an edge's `relation` is its likeliest label, and an attribute
            such as `weight:obj` is the share of the label `obj`.

        Examples:
            >>> from sparsemap import DepTree
            >>> sorted(DepTree([[0.0, 0.0, 1.0], [1.0, 1.0, 0.0]]).to_networkx().edges)
            [(0, 2), (2, 1)]
        """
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
