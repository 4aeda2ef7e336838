from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from sparsemap._ext.model.structure import Structure

class CallbackOracle(Structure):
    def __init__(
        self,
        function: Callable[[bytearray, bytearray, tuple[int, ...]], NDArray[Any] | None],
        rank: int,
        extra_size: int,
    ) -> None: ...
