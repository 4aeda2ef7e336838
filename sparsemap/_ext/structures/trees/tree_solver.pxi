"""SparseMAP over a lone non-projective tree, by Newton's method on the prices of its sets.

This is the method of the Newton engine, without its rows. A row for a large set has most of the arcs, and few of those
are ever in use. Whatever is unusual here, such as a conflict, huge scores or many sets, is left to it.
"""


cdef struct TreeSolver:
    Prices* dual
    Network network
    int iterations
    double value  # of the dual
    double residual
    double radius  # how far a price may move where it has no curvature


cdef inline bint has_bound(const Prices* dual, int bit) noexcept nogil:
    return bit > 0 or not dual.root_set


cdef void measure_dual(TreeSolver* self) noexcept nogil:
    cdef Prices* dual = self.dual
    cdef Bits rest = dual.sets
    cdef int bit
    self.value, self.residual = measure_sets(dual), 0
    while rest:
        bit = pop_bit(&rest)
        if dual.prices[bit] > 0 or dual.masses[bit] < 1 or not has_bound(dual, bit):
            self.residual = max(self.residual, fabs(dual.masses[bit] - 1))


cdef void solve_free_prices(
    const Prices* dual, const int* free, int count, double least_pivot, double* x, double* factor
) noexcept nogil:
    """By L D L', where the diagonal holds 1 / D. `x` comes in as the right side."""
    cdef double* line
    cdef const double* earlier
    cdef double entry, pivot
    cdef int i, j, k
    for i in range(count):
        line = factor + i * count
        for j in range(i):
            entry, earlier = dual.curvature[free[i]][free[j]], factor + j * count
            for k in range(j):
                entry -= line[k] * earlier[k]
            line[j] = entry
        pivot = dual.curvature[free[i]][free[i]]
        for j in range(i):
            entry = line[j] * factor[j * count + j]
            pivot, x[i], line[j] = pivot - entry * line[j], x[i] - entry * x[j], entry
        line[i] = 1 / max(pivot, least_pivot)
    for i in range(count):
        x[i] *= factor[i * count + i]
    for i in range(count - 1, 0, -1):
        for j in range(i):
            x[j] -= factor[i * count + j] * x[i]


cdef int find_price_step(const TreeSolver* self, double* step) except -1 nogil:
    """Newton's step for each set. A price that reaches zero on the way stays there, and the others go on."""
    cdef const Prices* dual = self.dual
    cdef Arena mark = dual.space.temp
    cdef int[MAX_SETS] free
    cdef double[MAX_SETS] wanted, target
    cdef Bits rest = dual.sets
    cdef int i, bit, blocked, count = 0
    cdef double length, room, least_pivot = max(self.residual / self.radius, tolerances.LEAST_PRICE_PIVOT)
    fill(step, MAX_SETS, 0)
    while rest:
        free[count] = bit = pop_bit(&rest)
        wanted[bit] = 1 - dual.masses[bit]
        count += dual.prices[bit] > 0 or wanted[bit] > 0 or not has_bound(dual, bit)
    cdef double* factor = doubles(&dual.space.temp, count * count)
    while count:
        for i in range(count):
            target[i] = wanted[free[i]]
        solve_free_prices(dual, free, count, least_pivot, target, factor)
        length, blocked = 1, -1
        for i in range(count):
            room = dual.prices[free[i]] + step[free[i]]
            target[i] -= step[free[i]]
            if room + length * target[i] < 0 and target[i] < 0 and has_bound(dual, free[i]):
                length, blocked = max(room, 0.0) / -target[i], i
        for i in range(count):
            step[free[i]] += length * target[i]
        if blocked < 0:
            break
        bit, count = free[blocked], count - 1
        step[bit] = -dual.prices[bit]
        for i in range(count):
            free[i] = free[i + (i >= blocked)]
            wanted[free[i]] -= dual.curvature[max(bit, free[i])][min(bit, free[i])] * step[bit]
    dual.space.temp = mark
    return 0


cdef int step_prices(TreeSolver* self) except -1 nogil:
    """With a search along the step, by parabolas."""
    cdef Prices* dual = self.dual
    cdef double[MAX_SETS] step, start
    cdef double slope = 0, size = 0, length = 1, value = self.value, rounding = fabs(value) + dual.n
    cdef Bits rest, changed = 0
    cdef int bit
    find_price_step(self, step)
    for bit in range(4 * dual.n_tables):
        start[bit], changed = dual.prices[bit], changed | <Bits>(step[bit] != 0) << bit
        slope, size = slope + step[bit] * (1 - dual.masses[bit]), max(size, fabs(step[bit]))
        rounding += fabs(start[bit])
    while True:
        rest = changed
        while rest:
            bit = pop_bit(&rest)
            dual.prices[bit] = start[bit] + length * step[bit]
            if has_bound(dual, bit):
                dual.prices[bit] = max(dual.prices[bit], 0.0)
        reprice(dual, changed)
        measure_dual(self)
        if self.value - value <= tolerances.ORACLE_ROUNDING * rounding - tuning.SUFFICIENT_RISE * length * slope:
            break
        if length < tuning.SHORTEST_PRICE_STEP:
            break
        length *= clip(length * slope / (2 * (self.value - value + length * slope)), 0.1, 0.6)
    self.radius = max(self.radius, 2 * size) if length == 1 else max(tuning.PRICE_RADIUS, length * self.radius)
    return 0


cdef double drop_tied_arcs(TreeSolver* self) noexcept nogil:
    """Those whose marginal is rounding error are no longer in use. Returns their total."""
    cdef Prices* dual = self.dual
    cdef Word* word
    cdef Arc* arc
    cdef int count, dropped = 0
    cdef double total = 0, tie = tolerances.LEAST_TIE + tolerances.TIE_PER_RESIDUAL * self.residual
    tie += tolerances.MULTIPLIER_ROUNDING * largest_size(dual.prices, 4 * dual.n_tables)
    for word in dual.words[:dual.n]:
        count = 0
        for arc in word.used[:word.n_used]:
            if arc.priced - word.threshold > tie:
                word.used[count], count = arc, count + 1
            else:
                total += arc.priced - word.threshold
        dropped, word.n_used = dropped + word.n_used - count, count
    if dropped:
        measure_sets(dual)
    return total


cdef inline bint is_tight(const Prices* dual, int bit) noexcept nogil:
    return dual.prices[bit] != 0 or dual.masses[bit] <= 1 + tolerances.TIGHT_ROW


cdef inline void centre_nudges(const Word* word) noexcept nogil:
    cdef Arc* arc
    cdef double mean = 0
    for arc in word.used[:word.n_used]:
        mean += arc.nudge
    mean /= word.n_used
    for arc in word.used[:word.n_used]:
        arc.nudge -= mean


cdef int nudge_along_face(Prices* dual) except -1 nogil:
    """A small random step that keeps the mass into each word and each tight set."""
    cdef Arena mark = dual.space.temp
    cdef int[MAX_SETS] tight
    cdef double[MAX_SETS] excess, x
    cdef Bits rest = dual.sets, entered
    cdef const Word* word
    cdef Arc* arc
    cdef int i, index, count = 0
    memset(tight, 0, sizeof(tight))
    fill(excess, MAX_SETS, 0)
    for index in range(dual.n):
        word = dual.words + index
        for arc in word.used[:word.n_used]:
            arc.nudge = tolerances.PROBE_STEP * noise(arc.literal, 0)
        centre_nudges(word)
        for arc in word.used[:word.n_used]:
            entered = sets_entered(dual, index, arc)
            while entered:
                excess[pop_bit(&entered)] += arc.nudge
    while rest:
        tight[count] = pop_bit(&rest)
        x[count] = excess[tight[count]]
        count += is_tight(dual, tight[count])
    solve_free_prices(dual, tight, count, tolerances.LEAST_PRICE_PIVOT, x, doubles(&dual.space.temp, count * count))
    fill(excess, MAX_SETS, 0)
    for i in range(count):
        excess[tight[i]] = x[i]
    for index in range(dual.n):
        word = dual.words + index
        for arc in word.used[:word.n_used]:
            entered = sets_entered(dual, index, arc)
            while entered:
                arc.nudge -= excess[pop_bit(&entered)]
        centre_nudges(word)
    dual.space.temp = mark
    return 0


cdef void connect_arcs(Network* network, const Prices* dual, bint nudged, double slack) noexcept nogil:
    cdef const Word* word
    cdef const Arc* arc
    cdef Py_ssize_t index, n = dual.n
    cdef double amount
    clear_network(network, slack)
    for index in range(n):
        word = dual.words + index
        for arc in word.used[:word.n_used]:
            if arc.head < n:
                network.capacity[index * n + arc.head] = network.capacity[arc.head * n + index] = 0
                add_word(network.neighbours + index * network.span, arc.head)
                add_word(network.neighbours + arc.head * network.span, index)
    for index in range(n):
        word, network.supply[index] = dual.words + index, 0
        for arc in word.used[:word.n_used]:
            amount = arc.priced - word.threshold + (arc.nudge if nudged else 0)
            if amount <= tolerances.EMPTY_ARC:
                continue
            if arc.head < n:
                network.capacity[index * n + arc.head] += amount
                add_word(network.senders + index * network.span, arc.head)
            else:
                network.supply[index] += amount
    start_search(network)


cdef int add_word_sets(TreeSolver* self, Bits* added) except -1 nogil:
    """Add violated sets at no price. Returns 0 if there is no room for even one.

    Under tied scores a set can be tight without ever having been violated. The face would then have directions that
    leave the polytope both ways, so once the known sets are met, the search looks a small step along the face.
    """
    cdef Prices* dual = self.dual
    cdef bint met = self.residual <= tolerances.PRICE_RESIDUAL
    cdef double slack = 2 * self.residual
    cdef Bits bit
    cdef int word
    forget_sets(dual, tuning.FORGOTTEN_SET_MASS if ~dual.sets else 1 + tolerances.TIGHT_ROW)
    if met:
        slack = 4 * tolerances.PRICE_RESIDUAL + drop_tied_arcs(self)
        nudge_along_face(dual)
    added[0] = 0
    connect_arcs(&self.network, dual, met, slack)
    while find_violated_set(&self.network, dual.space):
        bit = ~dual.sets & (dual.sets + 1)
        if not bit:
            return added[0] != 0
        dual.sets, added[0] = dual.sets | bit, added[0] | bit
        for word in self.network.queue[:self.network.n_reached]:
            dual.sets_of[word] |= bit
        # A large set's price moves so many words that the rest of this search would be out of date.
        if self.network.n_reached > tuning.LARGE_SET + tuning.LARGE_SET_SHARE * dual.n:
            break
    return 1


cdef bint is_concentrated(const Prices* dual) noexcept nogil:
    """Marginals that are spread thinly seldom violate a set."""
    cdef const Word* word
    cdef Py_ssize_t count = 0
    for word in dual.words[:dual.n]:
        count += word.n_used
    return count < tuning.CONCENTRATED_ARCS * dual.n


cdef int find_prices(TreeSolver* self) except -1 nogil:
    """Returns 0 to give up. A loose tolerance would save only a step or two, so the answer is always exact."""
    cdef Prices* dual = self.dual
    # Sets that are found late undo the polishing of earlier ones, so it looks as soon as those are roughly met.
    cdef bint looks_early = is_concentrated(dual)
    cdef Bits added
    cdef int _round
    if dual.root_set and not raise_price(dual, 0):
        return 0
    measure_dual(self)
    for _round in range(tuning.PRICE_ROUNDS):
        spend(dual.space, 300.0 * dual.n + 5.0 * dual.n * dual.n)
        if self.residual <= (tuning.EARLY_SET_LOOK if looks_early else tolerances.PRICE_RESIDUAL):
            if not add_word_sets(self, &added):
                return 0
            if not added and self.residual <= tolerances.PRICE_RESIDUAL:
                return 1
            looks_early = added != 0
            if added:
                tabulate_prices(dual)
                while added:
                    if not raise_price(dual, pop_bit(&added)):
                        return 0
                measure_dual(self)
        if self.residual > tolerances.PRICE_RESIDUAL:
            step_prices(self)
            self.iterations += 1
        if not self.radius < tolerances.MODERATE:
            break
    return 0
