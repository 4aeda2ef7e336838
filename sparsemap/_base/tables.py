"""Tables of indices that depend only on an item's shape. Making one takes as long as decoding several sentences."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from sparsemap._base.eager import is_compiling
from sparsemap._ext.base.tuning import LARGEST_CACHED_TABLE

Table = TypeVar("Table")


def cached_if_small(make: Callable[..., Table]) -> Callable[..., Table]:
    """The function's first argument is the shape. Nobody may change what it returns."""
    cached = lru_cache(maxsize=128)(make)

    def table(*key: Any) -> Table:
        # torch.compile traces the properties that use a table. It would ignore the cache, and warn of that.
        return (make if is_compiling() or math.prod(key[0]) > LARGEST_CACHED_TABLE else cached)(*key)

    return table
