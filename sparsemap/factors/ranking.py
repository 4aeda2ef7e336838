"""Rankings."""

from __future__ import annotations

import numpy as np

from sparsemap._base.arrays import Array, Numbers, cast, library
from sparsemap._engine.description import Description, JoinOrder, OracleInputs
from sparsemap._engine.forms import MISSING, CompactForm
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.matchings.matchings import RankingOracle
from sparsemap.factors.vector import VectorFactor


class Ranks(CompactForm):
    whole = True

    def compact(self, choices: Array) -> Array:
        return cast(choices, library(choices).int64)

    def fault(self, codes: Numbers, rows: list[int], rule: str) -> str:
        return f"it must be that {rule}, or for ties, a mixture of such"


class Ranking(VectorFactor):
    """Permutations of the ranks 1 to n, where the highest score gets the highest rank. Marginals are soft ranks.

    The compact form is the ranks. Among equal scores `argmax` ranks the later one higher. Padding gets 0.
    """

    _valued = True

    def describe(self) -> Description:
        return self._description(
            "the ranks are a permutation of 1 to n",
            self._oracle_inputs,
            Ranks(self._item, valued=True),
            join_order=JoinOrder.REAL_VALUED,
            close_gaps=_close_gaps,
            pin=self._pinned_inputs,
        )

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        return OracleInputs(RankingOracle(), col_mask=settings.real(self._item[0]))

    def _pinned_inputs(self, ranks: Numbers, settings: SettingValues) -> OracleInputs:
        real_first = np.take_along_axis(ranks, np.argsort(np.isnan(ranks), axis=-1, kind="stable"), -1)
        pins = np.where(real_first == MISSING, 0.0, real_first)
        return self._oracle_inputs(settings)._replace(settings=np.ascontiguousarray(pins))


def _close_gaps(scores: Numbers, real: Numbers, widest: float) -> Numbers:
    """Ranks depend on the order of the scores, and on the gaps between them only while those are narrow."""
    order = np.flatnonzero(real)[np.argsort(scores[real])]
    if scores[order[0]] == -np.inf:
        return scores
    closed = np.zeros(len(scores))
    # The scores are halved so that their differences cannot overflow.
    closed[order[1:]] = np.cumsum(2 * np.minimum(np.diff(scores[order] / 2), widest / 2))
    return closed
