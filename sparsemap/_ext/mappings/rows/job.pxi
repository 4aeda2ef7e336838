# A job that treats each row of an array alone, and spreads the rows over threads.


cdef vectorised copy_masked(
    const real* source, const char* mask, Py_ssize_t step, Py_ssize_t n, real* target
) noexcept nogil:
    cdef Py_ssize_t i
    cdef real value, hidden = -INFINITY
    for i in range(n):
        value = source[i]  # The compiler would not vectorise a load that depends on the mask.
        target[i] = value if mask[i * step] else hidden


cdef class RowJob(Job):
    """A subclass implements `map_rows`, and estimates its `cost` in operations for each number."""

    cdef tuple shape
    cdef Strided source, mask
    cdef View out  # It is contiguous, and has the source's shape and precision.
    cdef bint single  # whether that precision is float32
    cdef Py_ssize_t n, n_rows, rows_per_item
    cdef double row_cost

    def __init__(self, source, mask, out, double cost):
        self.shape, self.single = source.shape, source.itemsize == 4
        self.source, self.mask = strided(source, self.shape), strided(mask, self.shape)
        self.n = self.source.length
        if self.n > INT_MAX // 2:
            raise ValueError(f"a row can hold at most {INT_MAX // 2} scores, not {self.n}")
        self.n_rows, self.row_cost = source.size // max(self.n, 1), cost * (self.n + PADDING)
        self.out = rows_of(out, self.n_rows)

    def run_rows(self, int threads):
        self.rows_per_item = max(1, <Py_ssize_t>(tuning.ROW_ITEM_OPERATIONS / self.row_cost))
        threads = <int>min(<double>threads, 1 + self.n_rows * self.row_cost / tuning.ROW_THREAD_OPERATIONS)
        self.run((self.n_rows + self.rows_per_item - 1) // self.rows_per_item, threads)

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef Py_ssize_t first = item * self.rows_per_item, end = min(first + self.rows_per_item, self.n_rows)
        spend(&worker.space, self.row_cost * (end - first))
        return self.map_rows(&worker.space, first, end)

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        raise NotImplementedError

    cdef void* new_row(self, Workspace* space) except NULL nogil:
        """Room for a padded row in the source's precision, until the item ends."""
        return take(&space.item, (self.n + PADDING) * self.source.buffer.itemsize)

    cdef void copy_visible(self, Strided array, Py_ssize_t row, void* target) noexcept nogil:
        """Copy a row of an array that has the source's precision, with -inf where the mask is false."""
        if self.mask.data == NULL:
            array.copy(row, target)
            return
        cdef const void* source = array.contiguous(row, target)
        if self.single:
            copy_masked(<float*>source, self.mask.start(row), self.mask.step, self.n, <float*>target)
        else:
            copy_masked(<double*>source, self.mask.start(row), self.mask.step, self.n, <double*>target)

    cdef void fill_output(self, Py_ssize_t row, double value) noexcept nogil:
        if self.single:
            put_all(<Floats*>self.out.at(row, 0), self.n, value)
        else:
            put_all(<Doubles*>self.out.at(row, 0), self.n, value)
