"""Checks of the parameters that are plain numbers."""

from __future__ import annotations

import math
import numbers
import operator
import sys
from typing import Any

LARGEST = sys.float_info.max


def is_number(value: object) -> bool:
    return isinstance(value, (float, int, numbers.Real))


def finite_number(value: Any, name: str) -> float:
    if not (is_number(value) and -math.inf < value < math.inf) or (type(value) is int and abs(value) > LARGEST):
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def integer(value: Any, name: str) -> int:
    if isinstance(value, int):
        return value
    try:
        return operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be an integer, not {value!r}") from None
