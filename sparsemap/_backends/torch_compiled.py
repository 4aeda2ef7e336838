"""The mappings as torch.compile sees them. This loads the compiler, which is slow, so eager calls avoid it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from sparsemap._backends.torch_rows import MapRows


def map_rows_in_graph(name: str, settings: Sequence[float], *tensors: Any) -> Any:
    return MapRows.apply(name, tuple(map(float, settings)), *tensors)


# Dynamo cannot trace a Function that has a jvp, but the stages after it can.
torch.compiler.allow_in_graph(map_rows_in_graph)
