"""Tag sequences."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape, as_scores
from sparsemap._ext.model.problem import Group
from sparsemap._ext.structures.sequences.sequences import SequenceOracle
from sparsemap.factors.base import Factor, column_labels

MAX_TAGS = 4096
MAX_STEPS = 2**31  # positions times tags squared; one pass over them cannot be interrupted


class Sequence(Factor):
    """Tag sequences, scored by their tags and by the transitions between neighbours.

    Args:
        scores: ``(..., n, k)``.
        transitions: [previous, next], broadcast to ``(..., n - 1, k, k)``. So ``(k, k)`` is shared by all
            positions, and ``(batch, 1, k, k)`` is one matrix for each item.
        start: ``(..., k)``, scores for the first tag.
        end: ``(..., k)``, scores for the last tag.
        lengths: positions in each item.
        mask: ``(..., n)``, False for padding. Across a gap, the transition into the later position applies.

    The compact form is the tags. Padding gets 0.
    """

    _rule = "each position has one tag"
    _priority = 0
    _is_structure = True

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
        steps = max(n - 1, 0)
        self._shared = transitions.ndim < 3 or (transitions.shape[-3] == 1 and steps != 1)
        self._add_extra("start", start, (k,))
        self._add_extra("end", end, (k,))
        self._add_extra(
            "transitions", transitions, (k, k) if transitions.ndim < 3 else (1 if self._shared else steps, k, k)
        )
        self._set_padding(lengths, mask, n)

    @property
    def _labels(self) -> Numbers:  # type: ignore[override]
        return column_labels(self._literals.shape[1:])

    def _group(self, batch: Shape, settings: dict[str, Numbers]) -> Group:
        _, n, k = self._literals.shape
        real = self._real(batch, n, settings)
        sizes = k, k, k * k * (1 if self._shared else max(n - 1, 0))
        return Group(SequenceOracle(self._shared), self._literals, row_mask=real, extra_sizes=sizes)

    def _gold_fault(self, codes: Numbers, rows: list[int]) -> str:
        position = rows[np.argmax(codes.sum(axis=1) != 1)]
        return f"position {position} must have one tag, from 0 to {codes.shape[1] - 1}"
