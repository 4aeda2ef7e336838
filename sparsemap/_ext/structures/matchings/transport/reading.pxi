"""Reads a lone factor's item as a transport problem, without building its program."""


# One side of the problem. Its lines are the scope's rows or columns, and those with no mass come last.
cdef struct Side:
    int count  # of all lines
    int* lines
    double* masses  # by the scope's numbering
    Py_ssize_t stride  # between its lines, among the scope's parts
    const int* kept
    int array  # of parameters


cdef struct Reading:
    const Input* source
    const Scope* scope
    Sums sums
    bint transposed
    bint at_most  # the columns were open before their total was looked at
    Side rows, cols  # of the problem, so swapped if it is transposed
    Transport problem
    int n_gold
    int* gold  # the positions at which gold is not zero


cdef inline int literal_at(const Reading* self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return self.scope.literals[self.rows.lines[i] * self.rows.stride + self.cols.lines[j] * self.cols.stride]


cdef inline Py_ssize_t cell_at(const Reading* self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    if self.transposed:
        return padded_cell(self.scope, self.cols.lines[j], self.rows.lines[i])
    return padded_cell(self.scope, self.rows.lines[i], self.cols.lines[j])


cdef inline double capacity_at(const Reading* self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return capacity_of(&self.sums, cell_at(self, i, j))


cdef int order_lines(Side* side, Arena* arena) except -1 nogil:
    """Returns how many have a mass."""
    cdef int line, count = 0, last = side.count
    side.lines = ints(arena, side.count)
    for line in range(side.count):
        if side.masses[line] > 0:
            side.lines[count], count = line, count + 1
        else:
            side.lines[last - 1], last = line, last - 1
    return count


cdef int choose_sides(Reading* self, double* rows, double* cols) except -1 nogil:
    """The problem's rows are solved exactly, so they are the side whose sums must be met.

    If both must, they are the longer side, which leaves fewer prices to find. If neither, they are the shorter one, so
    that most columns keep a price of zero.
    """
    cdef const Scope* scope = self.scope
    cdef Transport* problem = &self.problem
    cdef Arena* arena = &problem.space.item
    cdef int i, n = scope.shape.rows, m = scope.shape.cols
    self.rows = Side(n, NULL, rows, m, scope.kept_rows, ROW_MASSES)
    self.cols = Side(m, NULL, cols, 1, scope.kept_cols, COL_MASSES)
    problem.open_rows, problem.open_cols, problem.leeway = self.sums.open_rows, self.sums.open_cols, self.sums.leeway
    if problem.open_rows == problem.open_cols:
        self.transposed = n > m if problem.open_rows else m > n
    else:
        self.transposed = problem.open_rows
    if self.transposed:
        self.rows, self.cols = self.cols, self.rows
        problem.open_rows, problem.open_cols = problem.open_cols, problem.open_rows
    n, m = problem.n_rows, problem.n_cols = order_lines(&self.rows, arena), order_lines(&self.cols, arena)
    problem.masses, problem.scores = doubles(arena, n + m), doubles(arena, <size_t>n * m)
    for i in range(m):
        problem.masses[i] = self.cols.masses[self.cols.lines[i]]
    for i in range(n):
        problem.masses[m + i] = self.rows.masses[self.rows.lines[i]]
    return 0


cdef inline bint read_line(const Input* source, const int* literals, Py_ssize_t n, double* scores) noexcept nogil:
    """Returns False for a score that is NaN or too high."""
    cdef Py_ssize_t j, first = literals[0], bad = 0
    cdef int irregular = first < 0
    for j in range(n):
        irregular |= literals[j] - <unsigned int>(first + j)
    if irregular:
        for j in range(n):
            scores[j] = -INFINITY if literals[j] == PADDING else input_score(source, literals[j])
    else:
        for j in range(n):
            scores[j] = input_score(source, first + j)
    for j in range(n):
        bad += not scores[j] <= tolerances.LARGEST_PRICE
    return bad == 0


cdef vectorised read_scores(Reading* self, double* line, bint* usable) noexcept nogil:
    """The scope's rows are read in turn, each straight into the problem if it fits there."""
    cdef Input source = self.source[0]
    cdef const Side* outer = &self.cols if self.transposed else &self.rows
    cdef const Side* inner = &self.rows if self.transposed else &self.cols
    cdef Py_ssize_t i, j, n = self.problem.n_rows, m = self.problem.n_cols, length = inner.count
    cdef Py_ssize_t n_outer = m if self.transposed else n, n_inner = n if self.transposed else m
    cdef Py_ssize_t outer_stride = 1 if self.transposed else m, inner_stride = m if self.transposed else 1
    cdef double* target
    cdef bint in_place
    for i in range(outer.count):
        in_place = i < n_outer and n_inner == length and not self.transposed
        target = self.problem.scores + i * outer_stride if i < n_outer else line
        if not read_line(&source, self.scope.literals + outer.lines[i] * length, length, target if in_place else line):
            usable[0] = False
        if i < n_outer and not in_place:
            for j in range(n_inner):
                target[j * inner_stride] = line[inner.lines[j]]


cdef bint has_valid_capacities(const Reading* self) noexcept nogil:
    """The cells of a line without mass count too."""
    cdef Py_ssize_t i, j
    if not self.sums.per_cell:
        return self.sums.capacities[0] >= 0
    for i in range(self.scope.shape.rows):
        for j in range(self.scope.shape.cols):
            if not capacity_of(&self.sums, padded_cell(self.scope, i, j)) >= 0:
                return False
    return True


cdef int read_capacities(Reading* self) except -1 nogil:
    """Returns 0 if some row's cells cannot hold its mass."""
    cdef Transport* problem = &self.problem
    cdef Py_ssize_t i, j, n = problem.n_rows, m = problem.n_cols
    cdef double* capacities = doubles(&problem.space.item, n * m if self.sums.per_cell else m)
    cdef double* line
    cdef double room, mass, largest_mass = largest(problem.masses + m, n)
    cdef bint may_bind = False, changed = False
    problem.capacity_stride = m if self.sums.per_cell else 0
    for i in range(n):
        line, room, mass = capacities + i * problem.capacity_stride, 0, problem.masses[m + i]
        for j in range(m):
            if i == 0 or self.sums.per_cell:
                line[j] = min(capacity_at(self, i, j), 2 * largest_mass)
            if line[j] == 0:
                problem.scores[i * m + j] = -INFINITY
            room += line[j] if problem.scores[i * m + j] > -INFINITY else 0
            may_bind |= line[j] < min(mass, problem.masses[j])
        if room < mass * (1 - problem.leeway - m * tolerances.SUM_ROUNDING):
            return 0
        problem.masses[m + i], changed = min(mass, room), changed or room < mass
    if changed and not problem.open_cols:
        scale_masses(problem.masses, m, total_of(problem.masses + m, n) / total_of(problem.masses, m))
    problem.capacities = capacities if may_bind else NULL
    return 1


cdef vectorised survey_scores(Transport* problem, double* tops, double* least_top) noexcept nogil:
    """Find their spread, and the lowest of the best scores of the lines whose sums must be met."""
    cdef Py_ssize_t i, j, m = problem.n_cols
    cdef double* depths = tops + m
    cdef const double* scores
    cdef double depth
    fill(tops, 2 * m, -INFINITY)
    least_top[0] = INFINITY
    for i in range(problem.n_rows):
        scores = problem.scores + i * m
        for j in range(m):
            depth = -scores[j] if scores[j] >= -tolerances.LARGEST_PRICE else -INFINITY
            tops[j], depths[j] = max(tops[j], scores[j]), max(depths[j], depth)
        if not problem.open_rows:
            least_top[0] = min(least_top[0], largest(scores, m))
    if not problem.open_cols:
        for j in range(m):
            least_top[0] = min(least_top[0], tops[j])
    problem.spread = max(largest(tops, m) + largest(depths, m), 0.0)


cdef inline bint meets_mass(const Reading* self, double total, double mass, bint is_open, bint whole) noexcept nogil:
    cdef double error = self.sums.leeway * mass + (0 if whole else self.source.gold_rounding * mass)
    return total <= mass + error and (is_open or total >= mass - error)


cdef int read_gold(Reading* self) except -1 nogil:
    """List its cells. Returns 0 unless it is a plan, and so leaves all else to the checks that can name the fault."""
    cdef const Scope* scope = self.scope
    cdef const char* codes = self.source.gold
    cdef Arena* arena = &self.problem.space.item
    cdef Py_ssize_t i, j, n = scope.shape.rows, m = scope.shape.cols
    cdef const double* row_masses = self.cols.masses if self.transposed else self.rows.masses
    cdef const double* col_masses = self.rows.masses if self.transposed else self.cols.masses
    cdef double* totals = doubles(arena, m)
    cdef double total, value, capacity
    cdef bint whole = self.source.gold_values == NULL
    cdef int literal
    self.gold = ints(arena, n * m)
    fill(totals, m, 0)
    for i in range(n):
        total = 0
        for j in range(m):
            literal = scope.literals[i * m + j]
            if literal != PADDING and codes[literal]:
                value = gold_at(self.source, literal)
                if whole and codes[literal] & INVALID:
                    return 0
                capacity = capacity_of(&self.sums, padded_cell(scope, i, j))
                if not 0 <= value <= capacity * (1 + self.source.gold_rounding):
                    return 0
                total, totals[j] = total + value, totals[j] + value
                self.gold[self.n_gold], self.n_gold = literal, self.n_gold + 1
        if not meets_mass(self, total, row_masses[i], self.sums.open_rows, whole):
            return 0
    for j in range(m):
        if not meets_mass(self, totals[j], col_masses[j], self.sums.open_cols, whole):
            return 0
    return not (<Structure>scope.structure).chooses_padding(scope, codes)


cdef int read_item(Reading* self, Sums sums, const Program* program, const Scope* scope) except -1 nogil:
    """Returns SOLVED if the problem is ready, INFEASIBLE, or STOPPED if the item is for the general engines."""
    cdef Arena* arena = &program.space.item
    cdef Transport* problem = &self.problem
    cdef double* masses = doubles(arena, scope.shape.rows + scope.shape.cols)
    cdef double least_top
    cdef bint usable = True
    memset(self, 0, sizeof(Reading))
    self.source, self.scope, self.sums, self.at_most = &program.input, scope, sums, sums.open_cols
    problem.space = program.space
    if not read_masses(&self.sums, scope, masses, masses + scope.shape.rows):
        return INFEASIBLE
    choose_sides(self, masses, masses + scope.shape.rows)
    if self.source.gold != NULL and not read_gold(self):
        return STOPPED
    read_scores(self, doubles(arena, scope.shape.cols), &usable)
    if sums.capacities != NULL and not has_valid_capacities(self):
        return INFEASIBLE
    if not usable or problem.n_rows == 0:
        return SOLVED if usable else STOPPED
    if sums.capacities != NULL and not read_capacities(self):
        return INFEASIBLE
    survey_scores(problem, doubles(arena, 2 * <size_t>problem.n_cols), &least_top)
    if least_top == -INFINITY:
        return INFEASIBLE
    if largest(problem.masses + problem.n_cols, problem.n_rows) < tolerances.LEAST_SCALE:
        return STOPPED
    if not self.source.penalised and 0 < problem.spread < tolerances.LEAST_SCALE:
        return STOPPED
    return SOLVED if least_top >= -tolerances.LARGEST_PRICE else STOPPED
