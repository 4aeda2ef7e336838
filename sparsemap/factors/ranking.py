"""Rankings."""

from __future__ import annotations

from sparsemap._base.arrays import Array, Numbers, Shape, cast, library
from sparsemap._ext.model.problem import Group
from sparsemap._ext.structures.matchings.matchings import RankingOracle
from sparsemap.factors.vector import VectorFactor


class Ranking(VectorFactor):
    """Permutations of the ranks 1 to n, where the highest score gets the highest rank. Marginals are soft ranks.

    The compact form is the ranks. Among equal scores `argmax` ranks the later one higher. Padding gets 0.
    """

    _rule = "the ranks are a permutation of 1 to n"
    _priority = -1
    _is_structure = True
    _valued = True

    def _compact(self, choices: Array) -> Array:
        return cast(choices, library(choices).int64)

    def _gold_fault(self, codes: Numbers, rows: list[int]) -> str:
        return f"it must be that {self._rule}, or for ties, a mixture of such"

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        real = self._real(batch, self._length, settings)
        return Group(RankingOracle(), self._literals, col_mask=real)
