from sparsemap._base.arrays import Numbers
from sparsemap._ext.model.structure import Structure

class AlignmentOracle(Structure):
    def __init__(self, monotonic: bool, band: int | None) -> None: ...

class PathOracle(Structure):
    cycle: list[int]
    def __init__(self, edges: Numbers, n_nodes: int) -> None: ...
