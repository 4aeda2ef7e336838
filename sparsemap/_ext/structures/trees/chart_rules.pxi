"""Describes a dynamic program's chart as a hypergraph, so that one solver serves all charts.

A *cell* is a place in the chart, such as a span. Its value is its own score, plus the best sum of two cells below it.
Each such pair is a *split*. A tree starts at the top cell, and takes one split of each cell that it reaches.
"""


# A run of neighbouring cells that split alike. Cell i of the run is `cell + i`, and its split k is made of the cells
# `left + i + k * left_step` and `right + i + k * right_step`.
cdef struct Run:
    int cell, count
    int n_splits
    int left, left_step
    int right, right_step
    int part, part_step  # Cell i is the part `part + i * part_step`. If `part` is -1 the cells are no parts.
    bint triangular  # The step grows by one from each cell to the next.


cdef inline int part_in(const Run* run, int i) noexcept nogil:
    return run.part + i * run.part_step + run.triangular * (i * (i - 1) // 2)


cdef inline Run leaves(int cell, int count) noexcept nogil:
    return Run(cell, count, 0, 0, 0, 0, 0, -1, 0, False)


cdef class ChartOracle(Structure):
    """A structure whose oracle fills a chart."""

    cdef Structure varying  # None, or the same oracle without the parts that every structure has

    cdef int constant_part(self, int index) noexcept nogil:
        """Those that `varying` leaves out, by their number."""
        return -1

    cdef size_t chart_size(self, const Shape* shape) noexcept nogil:
        """How many doubles the chart takes, or 0 if the structure has none that `list_runs` can describe."""
        return 0

    cdef int list_runs(self, const Shape* shape, Run* runs) noexcept nogil:
        """At most 6 (width + 1) of them, and their count. The top cell is first, and cells precede their splits'."""
        return 0

    cdef void fill_values(self, const Shape* shape, const double* scores, double* chart) noexcept nogil:
        """`scores` is laid out like the chart, with the score of each cell that is a part, and otherwise 0."""
