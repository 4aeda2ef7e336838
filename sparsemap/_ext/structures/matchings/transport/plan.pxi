"""A transport problem, and its best plan under given prices of the columns.

The problem is to maximise <scores, u> - |u|^2 / 2, with 0 <= u <= capacities and a mass for each row's and each
column's sum. Each sum gets a *price*, and the best plan is then clip(scores - row price - column price, 0, capacity).
Given the columns' prices, each row finds the price at which it meets its own sum. That leaves the *semi-dual*, a convex
function of the columns' prices (Blondel, Seguy and Rolet, Smooth and Sparse Optimal Transport, 2018).

Columns and rows are *nodes*, in that order. A cell is *free* if it is neither empty nor full.
"""


cdef enum:
    ROW_BLOCK = 256


cdef struct Transport:
    Workspace* space
    int n_rows, n_cols
    double* scores  # by rows. The solver overwrites them.
    double* masses  # of the nodes, which are positive
    const double* capacities  # by rows; NULL if none can bind. They are positive where the score is finite.
    Py_ssize_t capacity_stride  # between rows, or 0 if all rows have the same
    bint open_rows, open_cols  # the sums of that side may fall short. Open rows need open columns, and no capacities.
    double leeway  # masses that differ by this share count as equal
    double spread  # of the scores that are no fills


# Row i uses columns[starts[i]:starts[i + 1]]. The cells up to ends[i] are free, and the others are full.
cdef struct Support:
    int* starts
    int* ends
    int* columns


# For each row, the cells that were near its price when the list was made.
cdef struct Shortlist:
    bint valid
    int* starts
    int* columns
    double* scores
    double* prices  # of the columns at that time; for a row, the most that any other cell then gained
    double drift  # the most that a column's price has fallen since
    int misses  # rows that needed all their cells in the last pass


cdef struct Column:
    double total
    double degree  # its number of free cells


cdef struct Plan:
    double heat  # masses and capacities are multiplied by this power of two, which acts as a temperature
    double margin  # cells this near to being free count as free
    double* prices  # of the nodes
    double* floors  # the least that each price may be, which is -inf if the sum must be met
    double* origins  # what has been moved from each price into the scores
    Support support, last
    Shortlist shortlist
    Column* columns
    double* carried  # the columns' totals over the earlier blocks of rows
    double value, value_size  # the semi-dual, and the sum of the sizes of its terms
    double* gains  # scratch for one row: scores less prices, and less a bound on the row's price; with room to pad
    double* limits  # the same for capacities
    int* candidates


cdef inline double level_of(double* gains, Py_ssize_t n, double mass, double floor) noexcept nogil:
    """The level above which the gains, which are positive, add up to the mass (Michelot, 1986)."""
    cdef Lanes level, totals, counts
    cdef double count, found = 0, last = INFINITY
    cdef Py_ssize_t k
    cdef double total = 0, least = INFINITY
    if n <= 8:  # Mostly all of them are used, and a vector load would have to wait for their stores.
        for k in range(n):
            total, least = total + gains[k], min(least, gains[k])
        found, last = max((total - mass) / n, floor) if n else floor, n
        if found <= least:
            return found
    store(gains + n, splat(-1))
    while True:
        level, totals, counts = splat(found), splat(0), splat(0)
        for k in range(0, n, 4):
            totals = plus(totals, if_above(load(gains + k), level, load(gains + k)))
            counts = plus(counts, if_above(load(gains + k), level, splat(1)))
        count = lane_sum(counts)
        if count >= last or count == 0:
            return found
        found, last = max((lane_sum(totals) - mass) / count, floor), count


cdef inline double least_level(const double* gains, const double* limits, Py_ssize_t n, double level) noexcept nogil:
    """With no free cell, a range of levels gives the same flows. The one that is least in size loses fewest digits."""
    cdef double low = -INFINITY, high = INFINITY
    cdef Py_ssize_t k
    for k in range(n):
        low = max(low, min(gains[k], level) if gains[k] - limits[k] < level else -INFINITY)
        high = min(high, max(gains[k] - limits[k], level) if gains[k] > level else INFINITY)
    return clip(0, low, high)


cdef inline double capped_level_of(double* gains, double* limits, Py_ssize_t n, double mass) noexcept nogil:
    """The level where each gain counts up to a limit. Each round settles some cells (Bitran and Hax, 1981)."""
    cdef double count, total, level = 0, low = -INFINITY, high = INFINITY, last = INFINITY
    cdef Lanes gain, limit, over, free, totals, counts, zero = splat(0)
    cdef Py_ssize_t k
    store(gains + n, splat(-INFINITY))
    store(limits + n, zero)
    while True:
        totals = counts = zero
        for k in range(0, n, 4):
            gain, limit = load(gains + k), load(limits + k)
            over = minus(gain, limit)
            free = if_above(splat(high), over, if_above(gain, splat(low), splat(1)))
            totals = plus(totals, plus(if_above(free, zero, gain), minus(limit, if_above(splat(high), over, limit))))
            counts = plus(counts, free)
        count = lane_sum(counts)
        if count == 0:
            return clip(0, low, high)
        if count == last:
            return level
        level, last, totals = clip((lane_sum(totals) - mass) / count, low, high), count, zero
        for k in range(0, n, 4):
            gain = larger(minus(splat(level), load(gains + k)), minus(zero, load(limits + k)))
            totals = minus(totals, if_above(zero, gain, gain))
        total = lane_sum(totals)
        if fabs(total - mass) <= tolerances.DOUBLE_ROUNDING * mass:
            return least_level(gains, limits, n, level)
        if total > mass:
            low = level
        else:
            high = level


cdef inline Py_ssize_t list_gains(
    const double* scores, const double* prices, Py_ssize_t n, double bound, double* gains, int* columns
) noexcept nogil:
    """The columns whose score less their price is over the bound, and by how much."""
    cdef Lanes level = splat(bound)
    cdef Py_ssize_t j, base, count = 0, whole = n - n % 4
    cdef Bits bits
    for base in range(0, whole, 64):
        bits = 0
        if base + 64 <= whole:  # The compiler unrolls this loop.
            for j in range(0, 64, 4):
                bits |= lane_bits(minus(load(scores + base + j), load(prices + base + j)), level) << j
        else:
            for j in range(0, whole - base, 4):
                bits |= lane_bits(minus(load(scores + base + j), load(prices + base + j)), level) << j
        while bits:
            j, bits = base + lowest_bit(bits), bits & (bits - 1)
            gains[count], columns[count], count = (scores[j] - prices[j]) - bound, j, count + 1
    for j in range(whole, n):
        gains[count], columns[count] = (scores[j] - prices[j]) - bound, j
        count += gains[count] > 0
    return count


cdef inline Py_ssize_t list_candidates(
    const Transport* problem, Plan* plan, Py_ssize_t i, double bound, int* columns
) noexcept nogil:
    """`list_gains` for row i, from the shortlist where that is sure to hold them all."""
    cdef Shortlist* shortlist = &plan.shortlist
    cdef Py_ssize_t j, k, count = 0, m = problem.n_cols
    cdef const double* prices = plan.prices
    cdef double* gains = plan.gains
    cdef double gain
    if not shortlist.valid or bound < shortlist.prices[m + i] + shortlist.drift:
        shortlist.misses += 1
        return list_gains(problem.scores + i * m, prices, m, bound, gains, columns)
    for k in range(shortlist.starts[i], shortlist.starts[i + 1]):
        j = shortlist.columns[k]
        gain = (shortlist.scores[k] - prices[j]) - bound
        gains[count], columns[count] = gain, j
        count += gain > 0
    return count


cdef inline double just_under(const Plan* plan, double bound, double mass) noexcept nogil:
    """A mass that is lost in rounding must still leave the row its best cell."""
    return bound - (10 * tolerances.SUM_ROUNDING * (fabs(bound) + mass) + 1 / tolerances.HUGE + plan.margin)


cdef inline double bound_price(const Transport* problem, Plan* plan, Py_ssize_t i, double mass) noexcept nogil:
    """A row's price is at least what it would be with only its last cells, or with only its best one."""
    cdef Py_ssize_t j, m = problem.n_cols, count = plan.last.starts[i + 1] - plan.last.starts[i]
    cdef const double* scores = problem.scores + i * m
    cdef const double* prices = plan.prices
    cdef double* gains = plan.gains
    cdef double gain, total = 0, top = -INFINITY
    if count == 0:
        for j in range(m):
            gains[j] = scores[j] - prices[j]
        return largest(gains, m) - mass
    for j in plan.last.columns[plan.last.starts[i]:plan.last.starts[i + 1]]:
        gain = scores[j] - prices[j]
        total, top = total + gain, max(top, gain)
    return max((total - mass) / count, top - mass)


cdef inline double solve_row(const Transport* problem, Plan* plan, Py_ssize_t i, double mass) noexcept nogil:
    """Set the row's price and support, and add it to the columns. Returns its term of the value, but for its price."""
    cdef Py_ssize_t k, count = 0, node = problem.n_cols + i
    cdef int* columns = plan.support.columns + plan.support.starts[i]
    cdef double* gains = plan.gains
    cdef Column* column
    cdef double gain, flow, squares = 0, floor = plan.floors[node]
    cdef double bound = just_under(plan, max(bound_price(problem, plan, i, mass), floor), mass)
    cdef Py_ssize_t n = list_candidates(problem, plan, i, bound, columns)
    cdef double level = level_of(gains, n, mass, floor - bound), least = level - plan.margin
    for k in range(n):
        gain = gains[k]
        gains[count], columns[count] = gain, columns[k]
        count += gain >= least
    if count == 0 < n and floor == -INFINITY:  # Equal gains can all round to under their mean.
        count, gains[0] = 1, level + mass
    for k in range(count):
        flow, column = max(gains[k] - level, 0.0), plan.columns + columns[k]
        squares += flow * flow
        column[0] = Column(column.total + flow, column.degree + 1)
    plan.prices[node] = floor if level == floor - bound else bound + level
    plan.support.ends[i] = plan.support.starts[i + 1] = plan.support.starts[i] + count
    return squares / 2


cdef inline double bound_capped_price(const Transport* problem, Plan* plan, Py_ssize_t i, double mass) noexcept nogil:
    """As `bound_price`. It takes all cells if the last ones cannot hold the mass."""
    cdef Py_ssize_t j, k, count = plan.last.starts[i + 1] - plan.last.starts[i], m = problem.n_cols
    cdef const double* scores = problem.scores + i * m
    cdef const double* capacities = problem.capacities + i * problem.capacity_stride
    cdef const int* columns = plan.last.columns + plan.last.starts[i]
    cdef double room = 0
    for j in columns[:count]:
        room += capacities[j]
    if room < problem.masses[m + i] * (1 - tolerances.DOUBLE_ROUNDING):
        for j in range(m):
            plan.gains[j], plan.limits[j] = scores[j] - plan.prices[j], plan.heat * capacities[j]
        return capped_level_of(plan.gains, plan.limits, m, mass)
    for k in range(count):
        j = columns[k]
        plan.gains[k], plan.limits[k] = scores[j] - plan.prices[j], plan.heat * capacities[j]
    return capped_level_of(plan.gains, plan.limits, count, mass)


cdef inline double solve_capped_row(const Transport* problem, Plan* plan, Py_ssize_t i, double mass) noexcept nogil:
    """As `solve_row`, with capacities."""
    cdef Py_ssize_t k, free = 0, full = 0
    cdef const double* capacities = problem.capacities + i * problem.capacity_stride
    cdef int* columns = plan.support.columns + plan.support.starts[i]
    cdef int* candidates = plan.candidates
    cdef Column* column
    cdef double gain, flow, level, term = 0, bound = just_under(plan, bound_capped_price(problem, plan, i, mass), mass)
    cdef Py_ssize_t n = list_candidates(problem, plan, i, bound, candidates)
    cdef bint is_free, is_full
    for k in range(n):
        plan.limits[k] = plan.heat * capacities[candidates[k]]
    level = capped_level_of(plan.gains, plan.limits, n, mass)
    for k in range(n):
        gain, column = plan.gains[k] - level, plan.columns + candidates[k]
        flow, is_full = clip(gain, 0, plan.limits[k]), gain > plan.limits[k] + plan.margin
        is_free = (gain >= -plan.margin) & (not is_full)
        term += flow * (gain - flow / 2)
        column[0] = Column(column.total + flow, column.degree + is_free)
        columns[free], candidates[full] = candidates[k], candidates[k]
        free, full = free + is_free, full + is_full
    for k in range(full):
        columns[free + k] = candidates[k]
    plan.prices[problem.n_cols + i] = bound + level
    plan.support.ends[i] = plan.support.starts[i] + free
    plan.support.starts[i + 1] = plan.support.ends[i] + full
    return term


cdef vectorised solve_rows(const Transport* problem, Plan* plan) noexcept nogil:
    cdef Py_ssize_t i, first, end, n = problem.n_rows, m = problem.n_cols
    cdef double term, value = 0, size = 0, drift = -INFINITY
    plan.support, plan.last = plan.last, plan.support
    memset(plan.columns, 0, m * sizeof(Column))
    if plan.shortlist.valid:
        for i in range(m):
            drift = max(drift, plan.shortlist.prices[i] - plan.prices[i])
    plan.shortlist.drift, plan.shortlist.misses = drift, 0
    # The rows are added up in blocks, because the errors of a long sum of equal masses would not cancel.
    fill(plan.carried, m if n > ROW_BLOCK else 0, 0)
    end = 0
    while end < n:
        first, end = end, min(end + <int>ROW_BLOCK, n)
        if problem.capacities == NULL:
            for i in range(first, end):
                size += solve_row(problem, plan, i, plan.heat * problem.masses[m + i])
        else:
            for i in range(first, end):
                size += solve_capped_row(problem, plan, i, plan.heat * problem.masses[m + i])
        if n > ROW_BLOCK:
            for i in range(m):
                plan.carried[i] += plan.columns[i].total
                plan.columns[i].total = plan.carried[i] if end == n else 0
    value = size
    for i in range(m + problem.n_rows):
        term = plan.heat * problem.masses[i] * plan.prices[i]
        value, size = value + term, size + fabs(term)
    plan.value, plan.value_size = value, size


cdef vectorised make_shortlist(const Transport* problem, Plan* plan, double width, Py_ssize_t room) noexcept nogil:
    """Of the cells within that width of being used. It is valid only if they fit."""
    cdef Shortlist* shortlist = &plan.shortlist
    cdef Py_ssize_t i, k, count, used = 0, m = problem.n_cols
    cdef const double* scores
    shortlist.valid, shortlist.starts[0] = False, 0
    memcpy(shortlist.prices, plan.prices, m * sizeof(double))
    for i in range(problem.n_rows):
        if used + m > room:
            return
        scores, shortlist.prices[m + i] = problem.scores + i * m, plan.prices[m + i] - width
        count = list_gains(scores, plan.prices, m, shortlist.prices[m + i], plan.gains, shortlist.columns + used)
        for k in range(used, used + count):
            shortlist.scores[k] = scores[shortlist.columns[k]]
        used = shortlist.starts[i + 1] = used + count
    shortlist.valid = True


cdef vectorised move_origin(const Transport* problem, Plan* plan) noexcept nogil:
    """Subtract the prices from the scores. Rounding then acts as a tiny change of those, however small the masses."""
    cdef Py_ssize_t i, j, m = problem.n_cols
    cdef const double* prices = plan.prices
    cdef double* scores
    cdef double price
    for i in range(problem.n_rows):
        scores, price = problem.scores + i * m, prices[m + i]
        for j in range(m):
            scores[j] = (scores[j] - prices[j]) - price
    for i in range(m + problem.n_rows):
        plan.origins[i], plan.floors[i] = plan.origins[i] + plan.prices[i], plan.floors[i] - plan.prices[i]
        plan.prices[i] = 0
    plan.shortlist.valid = False


cdef int open_support(Support* support, Arena* arena, size_t n, size_t m) except -1 nogil:
    support[0] = Support(ints(arena, n + 1), ints(arena, n), ints(arena, n * m + 1))
    memset(support.starts, 0, (n + 1) * sizeof(int))
    return 0


cdef int open_plan(const Transport* problem, Plan* plan) except -1 nogil:
    cdef Arena* arena = &problem.space.item
    cdef size_t n = problem.n_rows, m = problem.n_cols
    memset(plan, 0, sizeof(Plan))
    plan.prices, plan.floors, plan.origins = doubles(arena, n + m), doubles(arena, n + m), doubles(arena, n + m)
    plan.gains, plan.limits, plan.candidates = doubles(arena, m + 4), doubles(arena, m + 4), ints(arena, m + 1)
    plan.heat, plan.columns = 1, <Column*>take(arena, m * sizeof(Column))
    plan.carried = doubles(arena, m)
    open_support(&plan.support, arena, n, m)
    open_support(&plan.last, arena, n, m)
    fill(plan.prices, n + m, 0)
    fill(plan.origins, n + m, 0)
    fill(plan.floors, m, 0 if problem.open_cols else -INFINITY)
    fill(plan.floors + m, n, 0 if problem.open_rows else -INFINITY)
    return 0
