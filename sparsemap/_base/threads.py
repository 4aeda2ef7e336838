"""How many threads solve a batch."""

from __future__ import annotations

import operator
import os
from functools import cache

_chosen: int | None = None


def set_num_threads(count: int | None) -> None:
    """Set the number of threads that solve a batch.

    The setting holds for the whole process. Results do not depend on it.

    Args:
        count: The most threads to use, at least 1. None restores the default, which is `torch.get_num_threads()` for
            tensors and every usable core for NumPy arrays.

    Examples:
        >>> from sparsemap import Xor, set_num_threads
        >>> set_num_threads(1)
        >>> Xor([[1.0, 0.0], [0.0, 1.0]]).argmax().tolist()
        [[1, 0], [0, 1]]
        >>> set_num_threads(None)
    """
    global _chosen
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    _chosen = count


def thread_count(default: int | None = None) -> int:
    return _chosen or default or _usable_cores()


@cache
def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
