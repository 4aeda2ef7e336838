"""Output arrays, and whether the machine can hold them."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._ext.base.memory import Memory
from sparsemap._ext.base.tuning import LARGEST_RECYCLED, SMALLEST_RECYCLED

WORKING_BYTES = 80  # A solver needs this much for each score of its item.


def empty(shape: Shape, dtype: np.dtype[Any]) -> Numbers:
    size = math.prod(shape) * dtype.itemsize
    if SMALLEST_RECYCLED <= size <= LARGEST_RECYCLED:
        return np.ndarray(shape, dtype, Memory(size))
    return np.empty(shape, dtype)


def check_room(items: int, scores: int) -> None:
    """The system may promise memory that it lacks, and kill the process once that is used."""
    needed = (scores + 5) * (8 * items + WORKING_BYTES)
    if needed > 2**30 and hasattr(os, "sysconf") and needed > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise MemoryError(f"this batch needs at least {needed / 2**30:.0f} GB, which is more than the machine has")
