"""Labelled segments that cover a sequence: the semi-Markov model."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.sequences.sequences import SegmentsOracle
from sparsemap.factors.base import Factor
from sparsemap.factors.segment_form import LabelsAndStarts
from sparsemap.factors.sequence import MAX_STEPS, MAX_TAGS


class Segments(Factor):
    """Labelled segments that cover a sequence. This is the semi-Markov model.

    A structure cuts `n` positions into segments of limited width, and gives each segment a label. A score can therefore
    depend on a whole segment, such as a name.

    **Compact form.** `(..., n, 2)`. For each position it has the label of its segment, and then 1 if the segment starts
    there or 0 if not. Padding gets 0 for both. Gold may also be a tuple `(labels, starts)`, and a label and a start may
    each be -100, for unknown.

    Args:
        scores: `(..., n, widths, labels)`, indexed `[first position, width - 1, label]`. Scores of segments that run
            past the end are ignored. There may be up to 4,096 labels.
        transitions: Extra scores for the labels of neighbouring segments, indexed `[previous, next]`, which broadcast
            to `(..., labels, labels)`. `Solution.extra_marginals` has their expected counts.
        lengths: `(...)`, the number of positions in each item. The rest are padding.
        mask: `(..., n)`, False for padding. Padding may lie at either end, but not between real positions, since a
            width counts neighbouring positions. The layer `sparsemap.nn.SegmentTagger` does take such gaps. In a graph,
            a masked variable between real positions only forbids that segment.

    Examples:
        >>> import numpy as np
        >>> from sparsemap import Segments
        >>> scores = np.zeros((4, 2, 3))  # There are 4 positions, widths of 1 and 2, and 3 labels.
        >>> scores[0, 0, 0] = scores[1, 1, 2] = scores[3, 0, 2] = 4.0
        >>> labels, starts = Segments(scores).argmax().T
        >>> labels.tolist(), starts.tolist()  # As BIO tags, this is O B I B.
        ([0, 2, 2, 2], [1, 1, 0, 1])
        >>> float(Segments(scores).loss((labels, starts)))
        0.0
    """

    @eager
    def __init__(self, scores: Any, transitions: Any = None, *, lengths: Any = None, mask: Any = None) -> None:
        n, widths, k = self._attach(scores, 3)
        if k > MAX_TAGS or k == 0 or widths == 0:
            raise ValueError(f"Segments takes at least 1 width and from 1 to {MAX_TAGS} labels, not {widths} and {k}")
        if transitions is not None:
            if n * k * k > MAX_STEPS:
                raise ValueError(f"Segments with {k} labels has at most {MAX_STEPS // k**2} positions, not {n}")
            self._add_extra("transitions", transitions, (k, k))
        self._set_padding(lengths, mask, n)

    def describe(self) -> Description:
        (n, widths, k), parts = self._item, self._by_slice()
        return self._description(
            "the segments cover each position once",
            self._oracle_inputs,
            LabelsAndStarts(self._item),
            parts.reshape(len(parts), n, widths * k),
            family="Segments",
        )

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        (n, widths, k), real = self._item, settings.real(self._item[0])
        ends: Any = n if real is None else _ends(real)[..., None, None]
        fits = np.arange(n)[:, None] + np.arange(widths) < ends
        parts = fits.repeat(k, -1).reshape(*((1, 1) if real is None else real.shape[:2]), n * widths * k)
        return OracleInputs(SegmentsOracle(k, bool(self._extras)), row_mask=real, part_mask=parts)


def _ends(real: Numbers) -> Numbers:
    """One past the last real position."""
    ends: Numbers = (real * np.arange(1, real.shape[-1] + 1)).max(-1, initial=0)
    if (real[..., 1:] & ~real[..., :-1] & (real.cumsum(-1)[..., :-1] > 0)).any():
        raise ValueError("the mask of Segments may have no gaps, since a width counts neighbouring positions")
    return ends
