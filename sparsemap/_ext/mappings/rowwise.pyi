from sparsemap._ext.base.threads import Job

class RowJob(Job):
    def run_rows(self, threads: int) -> None: ...
