"""The settings of a solve."""

from __future__ import annotations

import math
import numbers
from typing import NamedTuple

from sparsemap._ext.base.tolerances import HIGHEST_TEMPERATURE, LOWEST_TEMPERATURE

METHODS = ("auto", "active-set")


class Options(NamedTuple):
    temperature: float = 1.0
    method: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    margin: float = 0.0
    integral: bool = False  # Search for the best 0/1 assignment, which may use the rows' leeway.
    time_limit: float | None = None  # How many seconds that search may take.
    reduced: bool = False  # The scores are known to be moderate, so the core takes them as they are.
    list_structures: bool = False  # Each face must list the structures whose mixture is the solution.
    seed: int | None = None  # With a seed, those structures are chosen at random.


LINEAR = Options(temperature=0.0)


def checked_options(temperature: float, method: str, tol: float | None, max_iter: int | None, margin: float) -> Options:
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}")
    if getattr(temperature, "requires_grad", False) or getattr(margin, "requires_grad", False):
        raise ValueError("temperature and margin get no gradient; to learn a temperature, divide the scores by it")
    temperature, margin = float(temperature), float(margin)
    if not (temperature == 0 or LOWEST_TEMPERATURE <= temperature <= HIGHEST_TEMPERATURE):
        raise ValueError(f"temperature must be 0, or from 1e-100 to 1e100, not {temperature}")
    if not 0 <= margin < math.inf:
        raise ValueError(f"margin must be finite and not negative, not {margin}")
    if tol is not None and not 0 <= tol < math.inf:
        raise ValueError(f"tol must be finite and not negative, not {tol}")
    if max_iter is not None and not (isinstance(max_iter, numbers.Integral) and max_iter >= 0):
        raise ValueError(f"max_iter must be a whole number, not {max_iter}")
    return Options(temperature, method, tol, max_iter, margin)
