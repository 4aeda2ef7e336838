from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

from sparsemap._ext.model.structure import Structure

class CountOracle(Structure): ...

class Gate(IntEnum):
    IMPLY = ...
    XOR_OUT = ...
    OR_OUT = ...
    AND_OUT = ...

class GateOracle(Structure):
    def __init__(self, gate: Gate) -> None: ...

class PairOracle(Structure): ...

class TableOracle(Structure):
    def __init__(self, sizes: NDArray[Any]) -> None: ...

class KnapsackOracle(Structure): ...

class LinearOracle(Structure):
    def __init__(
        self,
        matrix: tuple[NDArray[Any], NDArray[Any], NDArray[Any]],
        sides: tuple[NDArray[Any], NDArray[Any]],
        bounds: tuple[NDArray[Any], NDArray[Any]] | None,
        pins: NDArray[Any] | None,
        rounding: tuple[float, float, float],
    ) -> None: ...
