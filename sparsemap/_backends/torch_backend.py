"""The backend for tensors. `dispatch.Backend` describes its functions. Importing it registers our torch operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from sparsemap._backends import torch_rows
from sparsemap._backends.torch_arrays import threads, to_numpy
from sparsemap._backends.torch_mixtures import decompose
from sparsemap._backends.torch_modes import refuse_tracers
from sparsemap._backends.torch_rows import MapRows, can_read, total
from sparsemap._backends.torch_solve import decode, solve
from sparsemap._backends.torch_values import check_constant, is_followed

__all__ = [
    "can_read",
    "check_constant",
    "decode",
    "decompose",
    "is_followed",
    "map_rows",
    "on_host",
    "refuse_tracers",
    "solve",
    "threads",
    "to_numpy",
    "total",
]


def on_host(tensor: torch.Tensor) -> bool:
    return torch_rows.on_host(tensor)


def map_rows(name: str, settings: Sequence[float], *arrays: Any) -> Any:
    """The same Function serves every mode, but the compiler and the exporters each need their own way into it."""
    if torch.compiler.is_dynamo_compiling():
        from sparsemap._backends.torch_compiled import map_rows_in_graph

        return map_rows_in_graph(name, settings, *arrays)
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined]
        return torch.ops.sparsemap.differentiable_map_rows(name, list(map(float, settings)), *arrays)
    return MapRows.apply(name, settings, *arrays)
