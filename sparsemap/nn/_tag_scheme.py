"""Between BIO tags and labelled segments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from sparsemap._backends.torch_values import through_numpy
from sparsemap._base.arrays import Numbers
from sparsemap._engine.forms import MISSING
from sparsemap.nn._inputs import as_tensor
from sparsemap.nn._tag_rules import in_tag_order, role_and_kind


class TagScheme:
    """Converts between tags such as `"B-PER"` and the labelled segments of a `SegmentTagger`.

    A span becomes one segment, whose label is the span's type. Each `"O"` becomes a segment of width 1.

    Args:
        tags: The tags' names, as `span_rules` takes them: a list in tag order, or a dict such as `id2label`.

    Attributes:
        labels: The names of the segments' labels, in the order in which they first appear among the tags.

    Examples:
        >>> from sparsemap import nn
        >>> scheme = nn.TagScheme(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"])
        >>> scheme.labels
        ['O', 'PER', 'LOC']
        >>> scheme.to_segments([1, 2, 0, 3]).tolist()  # Each position's label, and whether a segment starts there.
        [[1, 1], [1, 0], [0, 1], [2, 1]]
        >>> scheme.to_tags([(0, 2, 1), (2, 3, 0), (3, 4, 2)])
        [1, 2, 0, 3]
    """

    def __init__(self, tags: Iterable[str] | Mapping[Any, str]) -> None:
        names = in_tag_order(tags) if isinstance(tags, Mapping) else list(tags)
        read = [(role, "O" if role == "O" else kind) for role, kind in map(role_and_kind, names)]
        self.labels = list(dict.fromkeys(kind for _, kind in read))
        self._tags = [(role, self.labels.index(kind)) for role, kind in read]

    def to_segments(self, tags: Any, mask: Any = None) -> Tensor:
        """Turn tags into the gold that `SegmentTagger.loss` takes.

        An I tag that does not continue a span of its type starts a new one.

        Args:
            tags: Integers `(..., n)`. -100 marks a word whose tag is unknown.
            mask: Booleans `(..., n)` that are False at the positions to pass over, such as padding and the later pieces
                of a word. A span continues across them.

        Returns:
            Integers `(..., n, 2)`, with each position's label, and 1 if a segment starts there or else 0. An entry is
            -100 if it depends on an unknown tag. Masked positions get zeros.
        """
        tags = as_tensor(tags, "tags")
        real = tags.new_ones(tags.shape) if mask is None else as_tensor(mask, "mask").to(tags.device)
        if real.shape != tags.shape or tags.ndim == 0:
            raise ValueError(f"tags and mask must have one shape (..., n), not {[*tags.shape]} and {[*real.shape]}")
        return through_numpy(self._read, tags.long().where(real != 0, np.iinfo(np.int64).min))

    def to_tags(self, segments: Iterable[tuple[int, int, int]]) -> list[int]:
        """Turn one item's segments into tags.

        Args:
            segments: `(start, end, label)` for each segment, in order and without gaps, as `SegmentTagger.decode` gives
                them.

        Returns:
            One tag for each position that the segments cover.
        """
        tags: list[int] = []
        for start, end, label in segments:
            if not len(tags) == start < end:
                raise ValueError(
                    f"segments must cover the positions in order, so the next one must start at {len(tags)} "
                    f"and end later, but it is ({start}, {end}, {label})"
                )
            wishes = ["SBIO"] if end - start == 1 else ["BIOS", *["IOS"] * (end - start - 2), "EIOS"]
            tags += [self._tag(roles, label) for roles in wishes]
        return tags

    def _tag(self, roles: str, label: int) -> int:
        """The tag with the first of these roles that the scheme has for the label, or else any with that label."""
        own = {role: tag for tag, (role, kind) in enumerate(self._tags) if kind == label}
        if not own:
            raise ValueError(f"a segment's label must be from 0 to {len(self.labels) - 1}, not {label}")
        return next((own[role] for role in roles if role in own), min(own.values()))

    def _read(self, tags: Numbers) -> Numbers:
        """The lowest integer marks padding."""
        real, count = tags != np.iinfo(np.int64).min, len(self._tags)
        known = real & (tags != MISSING)
        if (bad := known & ((tags < 0) | (tags >= count))).any():
            raise ValueError(f"tags must be from 0 to {count - 1}, or {MISSING} where unknown, not {tags[bad][0]}")
        # Two more tags stand for an unknown one, and for the edge before the first position.
        roles = np.array([*(role for role, _ in self._tags), "?", "O"])
        labels = np.array([*(label for _, label in self._tags), MISSING, MISSING])
        own = np.where(known, tags, count)
        padded = np.concatenate([np.full((*tags.shape[:-1], 1), count + 1), own], -1)
        latest = np.maximum.accumulate(real * np.arange(1, tags.shape[-1] + 1), -1)
        before = np.take_along_axis(padded, np.concatenate([0 * latest[..., :1], latest[..., :-1]], -1), -1)
        # In the IO scheme a type has no tag that opens a span, so after an unknown tag its I may be the first.
        opened = np.isin(labels, labels[roles == "B"])
        must_close = "E" in roles
        starts = np.select(
            [
                np.isin(roles[own], list("BSO")) | np.isin(roles[before], list("ESO")),
                known & (before != count),
                known & opened[own] | must_close & (before != count),
            ],
            [1, labels[own] != labels[before], 0],
            MISSING,
        )
        return np.where(real[..., None], np.stack([labels[own], starts], -1), 0)
