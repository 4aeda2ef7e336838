"""The dynamic program of monotone paths from corner to corner (Sakoe and Chiba, 1978), as a network.

Each row allows a *run* of columns, whose two ends never move left. The table holds only those, so its size follows the
area of a band. A cell is two nodes, joined by the arc that has the cell's score. Steps are arcs without a part.
"""


cdef struct Run:
    int low, high  # its first column, and one past its last
    int origin  # cell (i, j) is the part origin + j


cdef struct Warping:
    Network base
    int n, m
    bint monotonic  # there are no steps to the right
    Run* runs  # from row -1, which holds the start
    double* table  # the best score of a path that ends in each cell; around each run it is -inf
    int pitch  # of its rows
    double* steps  # a copy of one row's scores


cdef inline Run run_of(long long i, long long n, long long m, long long band, bint monotonic) noexcept nogil:
    """The band has the cells within band + 1/2 of the diagonal, measured along the shorter side."""
    cdef long long low = 0, high = m, slack = (2 * band + 1) * (max(n, m) - 1)
    if band < min(n, m) - 1:
        low = max(2 * i * (m - 1) - slack + 2 * n - 3, <long long>0) // (2 * n - 2)
        high = min((2 * i * (m - 1) + slack) // (2 * n - 2) + 1, m)
    if monotonic:
        low, high = max(low, m - n + i), min(high, i + 1)
    return Run(low, high, i * m)


cdef inline int widest_run(long long n, long long m, long long band) noexcept nogil:
    return m if band >= min(n, m) - 1 else min((2 * band + 1) * (max(n, m) - 1) // (n - 1) + 1, m)


cdef inline int pitch_for(long long n, long long m, long long band) noexcept nogil:
    """A row of the table reaches from before its run to the end of the next."""
    return 1 + min(widest_run(n, m, band) + (m - 1) // max(n - 1, <long long>1) + 1, m)


cdef inline size_t warping_scratch(size_t n, size_t m, size_t band) noexcept nogil:
    return (n + 2) * (pitch_for(n, m, band) * sizeof(double) + sizeof(Run))


cdef inline double* row_of(const Warping* self, Py_ssize_t i) noexcept nogil:
    """Indexed by the column."""
    return self.table + ((i + 1) * self.pitch + 1 - self.runs[i].low)


cdef inline int exit_of(const Warping* self, const double* cell) noexcept nogil:
    """The node after the cell's arc. The one before it is one less."""
    return 2 * (cell - self.table) + 1


cdef vectorised fill_table(Warping* self, const Pin* pins) noexcept nogil:
    cdef Py_ssize_t i, j, low, high
    cdef const double* scores
    cdef const double* above = row_of(self, -1)
    cdef double* row
    cdef double* steps
    cdef double left, toll = self.base.toll
    fill(self.table, self.pitch, -INFINITY)
    self.table[0] = 0
    for i in range(self.n):
        low, high, row = self.runs[i].low, self.runs[i].high, row_of(self, i)
        scores, steps = self.base.scores + self.runs[i].origin, self.steps - low
        for j in range(low, high):
            row[j] = (scores[j] - toll) + max(above[j - 1], above[j])
        row[low - 1] = -INFINITY
        fill(row + high, self.runs[i + 1].high - high, -INFINITY)
        if not self.monotonic:
            for j in range(low, high):
                steps[j] = scores[j] - toll
        while pins.node < exit_of(self, row + high) - 1 and pins.node <= self.base.target:
            if pins.node % 2:
                j = self.table + pins.node // 2 - row
                row[j], steps[j] = pins.value, -INFINITY
            pins += 1
        if not self.monotonic:
            left = row[low]
            for j in range(low + 1, high):
                row[j] = left = max(row[j], left + steps[j])
        above = row


cdef void relax_warping(Network* self, const Pin* pins) noexcept nogil:
    fill_table(<Warping*>self, pins)


cdef int list_steps(const Network* network, int node, Arc* arcs) noexcept nogil:
    """The diagonal step comes first, and so wins a tie."""
    cdef const Warping* self = <const Warping*>network
    cdef unsigned int cell = <unsigned int>node // 2
    cdef int i = cell // <unsigned int>self.pitch - 1, j = self.table + cell - row_of(self, i)
    if node % 2:
        j += self.runs[i].origin
        arcs[0] = Arc(node - 1, j, network.scores[j], self.table[cell])
        return 1
    cdef const double* above = row_of(self, i - 1) + j
    arcs[0] = Arc(exit_of(self, above - 1), NO_PART, 0, (above - 1)[0])
    arcs[1] = Arc(arcs[0].tail + 2, NO_PART, 0, above[0])
    arcs[2] = Arc(node - 1, NO_PART, 0, self.table[cell - 1])
    return 3 - self.monotonic


cdef void open_warping(
    Warping* self, int n, int m, int band, bint monotonic, bint packed, void* scratch
) noexcept nogil:
    """Packed scores have only the band, with rows of `widest_run` numbers. A monotonic path needs n >= m."""
    cdef int i, width = widest_run(n, m, band)
    self.n, self.m, self.monotonic, self.pitch = n, m, monotonic, pitch_for(n, m, band)
    self.table = <double*>scratch
    self.steps = self.table + <size_t>(n + 1) * self.pitch
    self.runs = <Run*>(self.steps + self.pitch) + 1
    for i in range(n):
        self.runs[i] = run_of(i, n, m, band, monotonic)
        if packed:
            self.runs[i].origin = i * width - self.runs[i].low
    (self.runs - 1)[0], self.runs[n] = Run(0, 0, 0), self.runs[n - 1]
    self.base.relax, self.base.list_arcs, self.base.most_arcs = relax_warping, list_steps, 3
    self.base.source, self.base.target = exit_of(self, row_of(self, 0)) - 1, exit_of(self, row_of(self, n - 1) + m - 1)
    self.base.cost, self.base.few_steps = 6.0 * n * width, tuning.FEW_ALIGNMENT_STEPS
