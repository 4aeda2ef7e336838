from sparsemap._base.arrays import Numbers
from sparsemap._ext.model.structure import Structure

class MatchingOracle(Structure):
    def __init__(self, partial: bool) -> None: ...

class TransportOracle(Structure):
    arrays: tuple[Numbers, Numbers, Numbers | None]
    exact: bool
    leeway: float
    def __init__(
        self, rows: Numbers, cols: Numbers, capacities: Numbers | None, pins: Numbers | None, exact: bool, leeway: float
    ) -> None: ...

class RankingOracle(Structure): ...
