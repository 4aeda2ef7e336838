"""The 0/1 knapsack with whole costs, by dynamic programming over the budget (Bellman, 1957).

Most items never enter the table. The relaxation bounds what a selection can score with or without each item, and where
that is less than the greedy selection scores, the item is decided (Dembo and Hammer, 1980).

An item with a negative cost is taken at first, and the choice is then whether to give it back.
"""


cdef struct Option:
    double ratio  # of its profit to its cost; both are positive
    double profit
    long long cost
    int part


cdef int by_falling_ratio(const void* a, const void* b) noexcept nogil:
    cdef const Option* left = <const Option*>a
    cdef const Option* right = <const Option*>b
    return (left.ratio < right.ratio) - (left.ratio > right.ratio) or left.part - right.part


cdef inline void switch(int* vertex, int part) noexcept nogil:
    vertex[part] = part if vertex[part] < 0 else -1


cdef int decide_options(Option* options, int n, long long* room, int* vertex) noexcept nogil:
    """Takes or drops the options that are not in doubt, and returns how many are left."""
    cdef long long spare = room[0]
    cdef double price = 0, bound = 0, greedy = 0, lead, surplus
    cdef int i, count = 0
    qsort(options, n, sizeof(Option), by_falling_ratio)
    for i in range(n):
        if options[i].cost <= spare:
            spare, greedy = spare - options[i].cost, greedy + options[i].profit
        elif price == 0:
            price = options[i].ratio
    for i in range(n):
        bound += max(options[i].profit - price * options[i].cost, 0.0)
    bound += price * room[0]
    lead = bound - greedy + tolerances.ORACLE_ROUNDING * bound
    for i in range(n):
        surplus = options[i].profit - price * options[i].cost
        if surplus > lead:
            room[0] -= options[i].cost
            switch(vertex, options[i].part)
        elif surplus >= -lead:
            options[count], count = options[i], count + 1
    return count


cdef vectorised offer(
    const Option* option, const double* before, double* after, char* taken, Py_ssize_t least, Py_ssize_t room
) noexcept nogil:
    """Entry w of a row is the best profit at a cost of at most w."""
    cdef Py_ssize_t w, cost = option.cost
    cdef double with_it, profit = option.profit
    for w in range(least, min(cost, room + 1)):
        after[w], taken[w] = before[w], False
    for w in range(max(least, cost), room + 1):
        with_it = before[w - cost] + profit
        after[w], taken[w] = max(with_it, before[w]), with_it > before[w]


cdef int fill_table(
    const Option* options, int n, Py_ssize_t room, int* vertex, double* scratch, Workspace* space
) except -1 nogil:
    cdef long long later = 0
    cdef int i
    for i in range(n):
        later += options[i].cost
    room = min(room, later)
    cdef double* before = scratch
    cdef double* after = before + room + 1
    cdef char* taken = <char*>(after + room + 1)
    fill(before, room + 1, 0)
    for i in range(n):
        later -= options[i].cost
        offer(options + i, before, after, taken + i * (room + 1), max(room - later, 0), room)
        before, after = after, before
        if space != NULL:
            spend(space, 2.0 * room)
    later = room
    for i in range(n - 1, -1, -1):
        if taken[i * (room + 1) + later]:
            later -= options[i].cost
            switch(vertex, options[i].part)
    return 0


cdef class KnapsackOracle(Structure):
    """The settings are the width of the table, the budget and then the costs, all whole numbers."""

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width = shape.cols
        shape.scratch = shape.cols * sizeof(Option) + <size_t>shape.settings[0] * (shape.cols + 2 * sizeof(double))

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef const double* costs = shape.settings + 2
        cdef Option* options = <Option*>scratch
        cdef long long room = <long long>shape.settings[1]
        cdef double profit
        cdef int i, count = 0
        for i in range(shape.cols):
            vertex[i] = i if scores[i] > -INFINITY and (costs[i] < 0 or (costs[i] == 0 and scores[i] > 0)) else -1
            room -= <long long>costs[i] if vertex[i] >= 0 else 0
        if room < 0:
            return 0
        for i in range(shape.cols):
            profit = scores[i] if costs[i] > 0 else -scores[i]
            if 0 < profit < INFINITY and 0 < fabs(costs[i]) <= room:
                options[count], count = Option(profit / fabs(costs[i]), profit, <long long>fabs(costs[i]), i), count + 1
        count = decide_options(options, count, &room, vertex)
        fill_table(options, count, room, vertex, <double*>(options + shape.cols), shape.space)
        return 1

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        """To a search for 0/1 assignments, the row says as much as the oracle does."""
        cdef const double* settings = scope.shape.settings
        if not program.input.lenient:
            return 0
        cdef Rounding exact = Rounding(0, 0)
        add_weighted_row(
            program, scope.literals, settings + 2, scope.shape.cols, -INFINITY, settings[1], exact, Sides(-1, -1)
        )
        return 1
