from collections.abc import Callable

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._ext.oracle import Oracle

class CallbackOracle(Oracle):
    def __init__(
        self, function: Callable[[bytearray, bytearray, Shape], Numbers | None], rank: int, extra_size: int
    ) -> None: ...
