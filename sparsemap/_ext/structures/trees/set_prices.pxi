"""The dual of SparseMAP over non-projective trees, on the few arcs that can be in use.

A unit of arc mass must enter every set of words. Each set that is known to matter has a *price*, which is added to the
score of every arc that enters it. Under those prices each word picks its heads alone, by sparsemax. A single root is
the set of all words, into which exactly one unit enters, so its price may be negative.

A set is a bit, and each word has the bits of its sets. An arc enters the sets of its word that its head is not in.
"""


cdef enum:
    MAX_SETS = 64
    MAX_TABLES = 16
    CURVATURE_STRIDE = 65  # a power of two would crowd a column into a few of the cache's sets


cdef struct Prices:
    Py_ssize_t n
    Candidates candidates
    Workspace* space
    Word* words
    Bits* sets_of  # each word, and then the root, which is in none
    Bits sets  # in use
    Bits root_set  # 0 if the root may have several dependents
    int n_tables
    double[MAX_SETS] prices
    double[MAX_TABLES][16] tables  # the total price of each choice among four sets
    double[MAX_SETS] masses  # that enter each set
    double[MAX_SETS][CURVATURE_STRIDE] curvature  # their derivatives by the prices, as a lower triangle


cdef inline int pop_bit(Bits* bits) noexcept nogil:
    cdef int bit = lowest_bit(bits[0])
    bits[0] &= bits[0] - 1
    return bit


cdef inline void tabulate_prices(Prices* self) noexcept nogil:
    cdef int table, bit, choice
    self.n_tables = 0
    while self.n_tables < MAX_TABLES and self.sets >> 4 * self.n_tables:
        self.n_tables += 1
    for table in range(self.n_tables):
        self.tables[table][0] = 0
        for bit in range(4):
            for choice in range(1 << bit):
                self.tables[table][(1 << bit) + choice] = self.tables[table][choice] + self.prices[4 * table + bit]


cdef inline double price_of(const Prices* self, Bits sets) noexcept nogil:
    cdef double total = 0
    cdef int table
    for table in range(self.n_tables):
        total, sets = total + self.tables[table][sets & 15], sets >> 4
    return total


cdef inline Bits sets_entered(const Prices* self, Py_ssize_t word, const Arc* arc) noexcept nogil:
    return self.sets_of[word] & ~self.sets_of[arc.head]


cdef inline void choose_heads(Prices* self, Py_ssize_t index) noexcept nogil:
    """Sparsemax over the listed arcs, by the algorithm of Michelot (1986)."""
    cdef Word* word = self.words + index
    cdef Arc** used = word.used
    cdef Arc* arc
    cdef Py_ssize_t i, before, count = 0
    cdef int head = -1
    cdef double price = 0, total = 0, squares = 0, threshold = -INFINITY
    cdef bint stays
    for arc in word.arcs[:word.n_arcs if self.sets_of[index] & ~self.root_set else word.n_roots]:
        if arc.head != head:
            head, price = arc.head, price_of(self, sets_entered(self, index, arc))
        arc.priced = arc.score + price
    # Any arcs give a threshold that is not too high, and those of the last choice often give the right one.
    if word.n_used:
        for arc in used[:word.n_used]:
            total += arc.priced
        threshold = (total - 1) / word.n_used
    else:
        for arc in word.arcs[:word.n_arcs]:
            threshold = max(threshold, arc.priced - 1)
    total = 0
    for arc in word.arcs[:word.n_arcs]:
        stays, used[count] = arc.priced > threshold, arc
        count, total = count + stays, total + stays * arc.priced
    while True:
        threshold, before = (total - 1) / count, count
        count, total, squares = 0, 0, 0
        for i in range(before):
            arc = used[i]
            stays, used[count] = arc.priced > threshold, arc
            count, total, squares = count + stays, total + stays * arc.priced, squares + (arc.priced - threshold) ** 2
        if count == before:
            break
    word.n_used, word.threshold, word.value = count, threshold, threshold + squares / 2


cdef inline double unlisted_gap(const Prices* self, Py_ssize_t index) noexcept nogil:
    """How far under the threshold the arcs that are not listed must be."""
    cdef const Word* word = self.words + index
    return word.threshold - word.cutoff - price_of(self, self.sets_of[index] & ~self.root_set)


cdef inline double root_gap(const Prices* self, Py_ssize_t index) noexcept nogil:
    """The same for the arc from the root, whether it is listed or not."""
    return self.words[index].threshold - self.words[index].root - price_of(self, self.sets_of[index])


cdef inline int list_more_arcs(Prices* self, Py_ssize_t index, double lower) except -1 nogil:
    """Lower the cutoff by that, and then by a share of its depth, so that a word's row is read only a few times."""
    cdef Word* word = self.words + index
    cdef double cutoff = tuning.CUTOFF_GROWTH * (word.cutoff - lower)
    list_arcs(&self.candidates, index, cutoff if cutoff > -tolerances.MODERATE else -INFINITY, word.n_roots > 0, word)
    choose_heads(self, index)
    return 0


cdef inline int settle_word(Prices* self, Py_ssize_t index) except -1 nogil:
    """Sparsemax over all its arcs."""
    cdef Word* word = self.words + index
    choose_heads(self, index)
    if word.n_roots == 0 and root_gap(self, index) < 0:
        list_arcs(&self.candidates, index, word.cutoff, True, word)
        choose_heads(self, index)
    while unlisted_gap(self, index) < 0:
        list_more_arcs(self, index, -unlisted_gap(self, index))
    return 0


cdef int reprice(Prices* self, Bits changed) except -1 nogil:
    """After the prices of these sets have changed."""
    cdef Py_ssize_t index
    tabulate_prices(self)
    for index in range(self.n):
        if self.sets_of[index] & changed & ~self.root_set:
            settle_word(self, index)
        elif changed & self.root_set and (self.words[index].used[0].head == self.n or root_gap(self, index) < 0):
            settle_word(self, index)
    return 0


cdef int open_prices(Prices* self, const Scope* scope, const Input* source, bint single_root) except -1 nogil:
    """Returns 0 if some score is NaN, or if some word's best is too large or forbidden."""
    cdef Arena* arena = &scope.shape.space.item
    cdef Py_ssize_t index, n = scope.shape.rows
    cdef const double* bounds
    cdef Word* word
    cdef double cutoff = -(tuning.FIRST_CUTOFF if scope.shape.cols == n else tuning.FIRST_LABELLED_CUTOFF)
    cutoff -= source.margin * source.coldness  # a margin loosens the bounds, and the best arc must be listed
    self.n, self.space, self.words = n, scope.shape.space, <Word*>take(arena, n * sizeof(Word))
    self.sets_of = <Bits*>take(arena, (n + 1) * sizeof(Bits))
    self.sets = self.root_set = single_root
    for index in range(n + 1):
        self.sets_of[index] = self.root_set * (index < n)
    fill(self.prices, MAX_SETS, 0)
    tabulate_prices(self)
    if not (cutoff > -tolerances.MODERATE and open_candidates(&self.candidates, scope, source, arena)):
        return 0
    for index in range(n):
        word, bounds = self.words + index, self.candidates.bounds + index * n
        word.top = largest(bounds, n)
        if not fabs(word.top) < tolerances.MODERATE:
            return 0
        word.root = bounds[index] - word.top
        list_arcs(&self.candidates, index, cutoff, word.root > cutoff, word)
        settle_word(self, index)
    return 1


cdef inline void measure_word(Prices* self, Py_ssize_t index) noexcept nogil:
    cdef const Word* word = self.words + index
    cdef const Arc* arc
    cdef Bits entered, rest, others, by_all = self.sets_of[index], by_some = 0
    cdef double[MAX_SETS] counts
    cdef double share = 1.0 / word.n_used
    cdef int a, b, count = word.n_used
    if by_all == self.root_set and word.n_roots < count:  # only the root's arcs enter a set
        by_all, count = 0, word.n_roots
    for arc in word.used[:count]:
        entered = sets_entered(self, index, arc)
        by_all, by_some = by_all & entered, by_some | entered
    by_some = rest = by_some & ~by_all
    while by_all:
        self.masses[pop_bit(&by_all)] += 1
    if not by_some:
        return
    while rest:
        counts[pop_bit(&rest)] = 0
    for arc in word.used[:count]:
        rest = sets_entered(self, index, arc) & by_some
        while rest:
            others = rest
            b = pop_bit(&rest)
            self.masses[b] += arc.priced - word.threshold
            counts[b] += 1
            while others:
                self.curvature[pop_bit(&others)][b] += 1
    while by_some:
        others = by_some
        b = pop_bit(&by_some)
        while others:
            a = pop_bit(&others)
            self.curvature[a][b] -= counts[a] * counts[b] * share


cdef double measure_sets(Prices* self) noexcept nogil:
    """Sets the masses and their derivatives, and returns the dual's value."""
    cdef Py_ssize_t index, size = 4 * self.n_tables
    cdef double value = 0
    for index in range(size):
        self.masses[index], value = 0, value - self.prices[index]
        fill(self.curvature[index], size, 0)
    for index in range(self.n):
        value += self.words[index].value
        if self.sets_of[index]:
            measure_word(self, index)
    return value


cdef int raise_price(Prices* self, int bit) except -1 nogil:
    """To about where a unit enters the set. Newton's method could not tell how far the nearest arc is from use.

    Returns 0 if no arc can enter, or only one with an extreme score.
    """
    cdef Arena mark = self.space.temp
    cdef double* gaps = doubles(&self.space.temp, self.n)  # of each word's best entering arc that is not in use
    cdef const Word* word
    cdef const Arc* arc
    cdef Bits chosen = <Bits>1 << bit
    cdef Py_ssize_t index, count = 0
    cdef int* members = ints(&self.space.temp, self.n + 1)
    cdef double enters, entering, gap, excess, slope, missing = 1, curvature = 0, step = INFINITY
    cdef int i, _round
    for index in range(self.n):
        members[count] = index
        count += self.sets_of[index] >> bit & 1
    for i in range(count):
        word, entering = self.words + members[i], 0
        for arc in word.used[:word.n_used]:
            enters = not self.sets_of[arc.head] & chosen
            entering, missing = entering + enters, missing - enters * (arc.priced - word.threshold)
        curvature += entering - entering * entering / word.n_used
        gaps[i] = INFINITY if entering else nearest_gap(self, members[i], chosen)
        step = min(step, gaps[i])
    if missing > 0:
        step = min(step + 2 * missing, missing / curvature if curvature else INFINITY)
        for i in range(count):
            index = members[i]
            while chosen != self.root_set and unlisted_gap(self, index) < min(step, gaps[i]) - missing:
                list_more_arcs(self, index, min(step, -self.words[index].cutoff))
                gaps[i] = nearest_gap(self, index, chosen)
                step = min(step, gaps[i] + 2 * missing)
        if not step < tolerances.MODERATE:
            return 0
        # Each of those arcs takes half of what it gains past its gap.
        for _round in range(2):
            excess, slope = curvature * step - missing, curvature
            for gap in gaps[:count]:
                excess, slope = excess + max(step - gap, 0.0) / 2, slope + (step > gap) / 2.0
            if slope:
                step -= excess / slope
        self.prices[bit] += step
        reprice(self, chosen)
    self.space.temp = mark
    return 1


cdef inline double nearest_gap(const Prices* self, Py_ssize_t index, Bits chosen) noexcept nogil:
    cdef const Word* word = self.words + index
    cdef const Arc* arc
    cdef double gap = root_gap(self, index)
    if chosen != self.root_set:
        for arc in word.arcs[:word.n_arcs]:
            gap = min(gap, word.threshold - arc.priced + tolerances.HUGE * (self.sets_of[arc.head] & chosen != 0))
    return max(gap, 0.0) if gap < tolerances.HUGE else INFINITY


cdef void forget_sets(Prices* self, double least_mass) noexcept nogil:
    """Those that have no price, and more than that mass."""
    cdef Bits gone = 0, rest = self.sets & ~self.root_set
    cdef int bit
    cdef Py_ssize_t index
    while rest:
        bit = pop_bit(&rest)
        gone |= <Bits>(self.prices[bit] == 0 and self.masses[bit] > least_mass) << bit
    if gone:
        self.sets &= ~gone
        for index in range(self.n):
            self.sets_of[index] &= ~gone
