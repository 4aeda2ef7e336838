"""Finds the multipliers of an item whose scores were reduced, which the derivatives for its parameters need.

The solution u maximises the objective's gradient g there. So it is also the solution for the scores u + c g at
temperature 1, for any c > 0, and its multipliers are then c times the true ones. A small c makes those scores moderate.
"""

from __future__ import annotations

from functools import partial
from sys import float_info

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._engine.extreme.reduction import TooClose
from sparsemap._engine.item import Answer, Item
from sparsemap._engine.options import Options
from sparsemap._ext.base.tolerances import ACCURACY
from sparsemap._ext.base.tuning import BONUS_GROWTH, BONUS_ROUNDS
from sparsemap._ext.driver.driver import Column, Export, RefitJob


def with_multipliers(item: Item, answer: Answer, bias: Numbers, temperature: float, required: Numbers | None) -> Answer:
    """The same answer, with a face that has the true slopes. The `required` parts are held on by a bonus."""
    allowed, point = item.scores > -np.inf, np.where(np.arange(len(bias)) < item.size, answer.point, 0)
    gradient = np.where(allowed, item.scores + bias - temperature * point, 0)
    unit = float(np.abs(point).max(initial=0)) or 1.0
    at_zero, parameters, signs = item.inspect(partial(_lower_bounds_of_zero, size=len(point)))
    off = at_zero & (answer.point == 0)
    scale = min(float(np.where(off, gradient, np.abs(gradient)).max(initial=0) or 1.0) / unit, float_info.max)
    scale = max(scale, temperature)  # A smaller one would only magnify the gradient's rounding errors.
    for turn in range(1, 2 * BONUS_ROUNDS):
        # A score that only keeps its part off need not be so low that it drowns the others. Its bound gets the rest.
        reach = unit * BONUS_GROWTH**turn
        raised = np.where(off, gradient.clip(-reach * scale), gradient)
        scores = point + raised / scale + (0 if required is None else reach * required)
        found = item.solve(np.where(allowed, scores, -np.inf), Options())
        if np.abs(found.point - answer.point)[: item.size].max(initial=0) <= ACCURACY * unit:
            answer.report[Column.FACE] = start = int(found.report[Column.FACE])
            if start >= 0:
                rest = np.bincount(parameters + 1, signs * (gradient - raised), item.problem.n_parameters + 1)[1:]
                RefitJob(np.frombuffer(found.faces)[start:], item.halves(raised / scale), temperature, scale, rest).run(
                    1, 1
                )
            return answer._replace(faces=found.faces)
    raise TooClose


def _lower_bounds_of_zero(export: Export, size: int) -> tuple[Numbers, Numbers, Numbers]:
    """For each score: whether its part has one, that bound's parameter or -1, and the sign with which that moves it."""
    positions, tracked = export.variables()[2], export.tracked()
    at_zero, parameters, signs = np.ones(size, bool), np.full(size, -1), np.zeros(size)
    at_zero[positions[positions >= 0]] = export.bounds()[0][positions >= 0] == 0
    tracked = tracked[tracked["variable"] >= 0]
    places = positions[tracked["variable"]]
    parameters[places], signs[places] = tracked["lower"], tracked["scale"]
    return at_zero, parameters, signs
