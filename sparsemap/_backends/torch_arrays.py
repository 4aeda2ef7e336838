"""The conversions between tensors and NumPy arrays, and the number of threads that work on tensors."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from sparsemap._backends.torch_modes import refuse_tracers
from sparsemap._base.arrays import Numbers
from sparsemap._base.threads import thread_count

HALF_PRECISIONS = (torch.float16, torch.bfloat16)


def threads() -> int:
    return thread_count(torch.get_num_threads())


def read(value: Any) -> Any:
    """A tensor's values on the host, in single precision at least. Anything else is returned as it is."""
    if isinstance(value, Tensor):
        return (value.float() if value.dtype in HALF_PRECISIONS else value).numpy(force=True)
    return value


def to_numpy(tensor: Tensor) -> Numbers:
    """As `read`, for callers that no operator hides from a tracer."""
    refuse_tracers()
    numbers: Numbers = read(tensor)
    return numbers


def to_tensor(array: Numbers, model: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """The array on the model's device. It is cast on the host, because that device may lack float64."""
    tensor = torch.from_numpy(array)
    if dtype is not None and tensor.dtype != dtype:
        tensor = tensor.to(dtype)
    return tensor if model.is_cpu else tensor.to(model.device)
