from collections.abc import Callable
from concurrent.futures import Executor

from sparsemap._ext.jobs import Job

class RowJob(Job):
    def run_rows(self, threads: int, pool: Callable[[], Executor]) -> None: ...
