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
    """Rankings of `n` entries, in which the highest score gets the highest rank.

    A structure is a permutation of the ranks 1 to `n`, and its score is the sum of each rank times its entry's score.
    The marginals are soft ranks. They approach the true ranks at a low temperature, and all approach the mean rank at a
    high one.

    **Compact form.** `(..., n)`, the rank of each entry. Among equal scores, `argmax` ranks the later entry higher.
    Padding gets 0. Gold may be any mixture of rankings, so entries that tie can share their mean rank. Any of its ranks
    may be -100, for unknown.

    Ranks are not parts that are on or off. So there is no `topk`, and a score of `-inf` is infeasible: use `mask` to
    leave an entry out. In a graph, the variables cannot be negated. `Linear`, and a `Knapsack` without `integral`,
    constrain the ranks as they are, but a factor of 0/1 structures also confines them to `[0, 1]`.

    Args:
        scores: `(..., n)`, one score for each variable. In a graph, pass variables or a list of them.
        dim: The axis that holds the `n` variables, by default the last. In a graph, the default is one factor over all
            the given variables, and `dim` makes one factor for each vector along that axis.
        lengths: `(...)`, the number of real variables in each item. The rest are padding.
        mask: Booleans that broadcast to the scores, False for padding.

    Examples:
        >>> from sparsemap import Ranking
        >>> Ranking([1.0, 3.0, 2.0]).argmax().tolist()
        [1, 3, 2]
        >>> Ranking([1.0, 3.0, 2.0]).solve(temperature=2.0).marginals.round(2).tolist()
        [1.5, 2.5, 2.0]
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
