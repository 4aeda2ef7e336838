"""The contract suite leaves no factor out."""

from support.cases import CASES

import sparsemap as sm


def test_every_public_factor_has_a_case(rng):
    exported = [getattr(sm, name) for name in sm.__all__]
    factors = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, sm.Factor)} - {sm.Factor}
    assert factors <= {type(case.build(*case.draw(rng))) for case in CASES}


def test_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)
