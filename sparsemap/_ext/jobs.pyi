from collections.abc import Callable, Sequence
from concurrent.futures import Executor

class Job:
    def run(self, items: int | Sequence[int], threads: int, pool: Callable[[], Executor]) -> None: ...
