"""Which tag sequences a tagger allows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch


class TagRules(NamedTuple):
    """What is allowed, as booleans; None allows everything."""

    transitions: Any = None  # (k, k), [previous, next]
    start: Any = None  # (k,)
    end: Any = None  # (k,)


def span_rules(labels: Iterable[str]) -> TagRules:
    """The rules for labels such as "O", "B-PER" and "I-PER", in tag order: only B-X or I-X may precede I-X.

    If any label ends a span (BIOES or BILOU), every span that B opens must also be closed by E or L.
    """
    tags = []
    for label in labels:
        role, _, kind = label.partition("-")
        if role not in set("BIOESLU") or (role == "O" and kind):
            raise ValueError(f"a label must be O, or one of B, I, E, S, L and U with an optional -TYPE, not {label!r}")
        tags.append((role, kind))
    must_close = any(role in "EL" for role, _ in tags)
    start = [role not in "IEL" for role, _ in tags]
    end = [not (must_close and role in "BI") for role, _ in tags]
    transitions = [
        [
            may_end if opens else role in "BI" and kind == next_kind
            for (_, next_kind), opens in zip(tags, start, strict=True)
        ]
        for (role, kind), may_end in zip(tags, end, strict=True)
    ]
    return TagRules(torch.tensor(transitions), torch.tensor(start), torch.tensor(end))
