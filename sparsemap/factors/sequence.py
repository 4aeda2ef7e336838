"""Tag sequences."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape, as_scores
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.forms import RowChoices
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.sequences.sequences import SequenceOracle
from sparsemap.factors.base import Factor

MAX_TAGS = 4096
MAX_STEPS = 2**31  # This limits the positions times the tags squared, since a pass cannot be interrupted.


class Tags(RowChoices):
    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        position = rows[np.argmax(codes.sum(axis=1) != 1)]
        return f"position {position} must have one tag, from 0 to {codes.shape[1] - 1}"

    def empty_row(self, row: int) -> str:
        return f"position {row} has no allowed tag"


class Sequence(Factor):
    """Tag sequences, scored by their tags and by the transitions between neighbours.

    Each of `n` positions takes one of `k` tags, as in a linear-chain CRF. The transitions are extra scores: they count
    in a sequence's score, but their marginals are not penalised. `Solution.extra_marginals` has those marginals. For
    transitions of shape `(k, k)`, it has the expected count of each transition, `(..., k, k)`.

    **Compact form.** `(..., n)`, the tag of each position. Padding gets 0.

    Args:
        scores: `(..., n, k)`, the score of each tag at each position. `k` may be up to 4,096, and `n * k * k` up to
            `2**31`.
        transitions: Scores indexed `[previous tag, next tag]`, which broadcast to `(..., n - 1, k, k)`. So `(k, k)` is
            shared by all positions, and `(batch, 1, k, k)` is one matrix for each item. A score of `-inf` forbids a
            transition.
        start: Scores for the tag of the first real position, which broadcast to `(..., k)`.
        end: Scores for the tag of the last real position, which broadcast to `(..., k)`.
        lengths: `(...)`, the number of positions in each item. The rest are padding.
        mask: `(..., n)`, False for padding. The positions on the two sides of a gap are neighbours, and use the
            transitions that lead into the later one.

    Examples:
        The second position prefers tag 1, but the transition from tag 0 to tag 1 costs 2.

        >>> from sparsemap import Sequence
        >>> tagger = Sequence([[1.0, 0.0], [0.0, 0.5]], transitions=[[0.0, -2.0], [0.0, 0.0]])
        >>> tagger.argmax().tolist()
        [0, 0]
        >>> solution = tagger.solve()
        >>> solution.marginals.round(3).tolist()
        [[0.625, 0.375], [0.625, 0.375]]
        >>> solution.extra_marginals.round(3).tolist()
        [[0.625, 0.0], [0.0, 0.375]]
    """

    @eager
    def __init__(
        self,
        scores: Any,
        transitions: Any,
        *,
        start: Any = None,
        end: Any = None,
        lengths: Any = None,
        mask: Any = None,
    ) -> None:
        n, k = self._attach(scores, 2)
        if k > MAX_TAGS or (k == 0 and n > 0):
            raise ValueError(f"Sequence takes from 1 to {MAX_TAGS} tags, not {k}")
        if n * k * k > MAX_STEPS:
            raise ValueError(f"a Sequence with {k} tags has at most {MAX_STEPS // k**2} positions, not {n}")
        transitions = as_scores(transitions, "transitions")
        shape: Shape = (k, k)
        if transitions.ndim >= 3:
            shape = (1 if transitions.shape[-3] == 1 else max(n - 1, 0), k, k)
        self._add_extra("start", start, (k,), optional=True)
        self._add_extra("end", end, (k,), optional=True)
        self._add_extra("transitions", transitions, shape)
        self._set_padding(lengths, mask, n)

    def describe(self) -> Description:
        rule = "each position has one tag"
        return self._description(rule, self._oracle_inputs, Tags(self._item), family="Sequence", may_peel=True)

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        n, k = self._item
        shared = self._extra_shape() != (max(n - 1, 0), k, k)
        return OracleInputs(SequenceOracle(shared), row_mask=settings.real(n))
