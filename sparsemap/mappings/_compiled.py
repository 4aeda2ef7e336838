"""The bridge as torch.compile sees it. This loads the compiler, which is slow, so eager calls avoid it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sparsemap.mappings import _torch


def traced(kind: str, settings: Sequence[float], *tensors: Any) -> tuple[Tensor, ...]:
    return _torch.apply(kind, tuple(map(float, settings)), *tensors)


# Dynamo cannot trace a Function that has a jvp, but the stages after it can.
torch.compiler.allow_in_graph(traced)  # type: ignore[no-untyped-call]
