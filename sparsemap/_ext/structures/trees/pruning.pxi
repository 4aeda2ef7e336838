"""Prunes Eisner's chart to a forest. A span tree's chart is pruned as one with a single kind of span.

A span's regret is the score lost by the best tree that has it. Regrets pass from the whole sentence down, and only the
splits under a limit are listed, so most of the chart is never looked at.

Decoding among those trees then takes time proportional to the words. `memory` keeps them between calls.
"""


# The chart's four tables, and then its two lists as tables with a first word of 0.
cdef enum Kind:
    RIGHT
    LEFT
    RIGHT_ARC
    LEFT_ARC
    COVERED
    OPENED


# Spans are numbered from 1 as they are reached. Number 0 stands for those of a single word, which score nothing.
cdef struct Split:
    int span
    int before, after
    int arc  # its index among the listed arcs, or 0 for none


cdef struct Sizes:
    int spans, splits, arcs


cdef struct Forest:
    Py_ssize_t n, room
    Sizes* sizes
    double* values  # of each span: its regret, and when decoding, its best score
    double* arc_scores
    double* sums
    Split* splits  # each span's together, and before those of its halves
    int* starts  # of each span's splits
    int* parts  # of each arc
    int* numbers  # [kind, width, first word]
    int* found
    double limit


cdef inline Py_ssize_t room_for(Py_ssize_t n) noexcept nogil:
    return tuning.SPLITS_PER_WORD * n


cdef size_t shortlist_memory(size_t n) noexcept nogil:
    return 16 + (3 * room_for(n) + n + 4) * (sizeof(double) + sizeof(int)) + room_for(n) * sizeof(Split) + (
        6 * n * (n + 1) * sizeof(int)
    )


cdef inline Forest forest_in(void* memory, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t room = room_for(n)
    cdef double* values = <double*>memory + 2
    cdef Split* splits = <Split*>(values + 3 * room + n + 4)
    cdef int* starts = <int*>(splits + room)
    return Forest(
        n, room, <Sizes*>memory, values, values + 2 * room + 2, values + 3 * room + 4, splits, starts,
        starts + 2 * room + 2, starts + 3 * room + n + 4, starts + 3 * room + 4, 0,
    )


cdef inline int* number_of(const Forest* forest, Kind kind, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    return forest.numbers + (<int>kind * (forest.n + 1) + last - first) * forest.n + first


cdef inline int reach(Forest* forest, Kind kind, int first, int last, double regret) noexcept nogil:
    cdef int* number = number_of(forest, kind, first, last)
    if first == last and kind != OPENED:
        return 0
    if number[0] == 0:
        number[0], forest.values[forest.sizes.spans] = forest.sizes.spans, regret
        forest.sizes.spans += 1
    forest.values[number[0]] = min(forest.values[number[0]], regret)
    return number[0]


# A span is made of before[first..word] and after[word + gap..last], for a word from low to high.
cdef struct Rule:
    Kind before, after
    int low, high, gap


cdef inline bint expand(
    Forest* forest, const Table* tables, Kind kind, int first, int last, Rule rule, int part
) noexcept nogil:
    """List the span's splits, if it has been reached. `part` is its arc, or -1. Returns False once there is no room."""
    cdef int word, count, arc = 0, span = number_of(forest, kind, first, last)[0]
    cdef int end = last - (kind == COVERED)  # that list counts words
    cdef Sizes* sizes = forest.sizes
    cdef double best, regret
    if span == 0:
        return True
    for word in range(rule.low, rule.high + 1):
        forest.sums[word] = span_score(tables + <int>rule.before, first, word) + span_score(
            tables + <int>rule.after, word + rule.gap, end
        )
    best = largest(forest.sums + rule.low, rule.high + 1 - rule.low)
    for word in range(rule.low, rule.high + 1):
        forest.sums[word] -= best
    count = list_above(forest.sums, rule.low, rule.high + 1, forest.values[span] - forest.limit, forest.found)
    if sizes.splits + count > forest.room:
        return False
    if part >= 0:
        arc, forest.parts[sizes.arcs] = sizes.arcs, part
        sizes.arcs += 1
    forest.starts[span] = sizes.splits
    for word in forest.found[:count]:
        regret = min(forest.values[span] - forest.sums[word], 0.999 * forest.limit)  # so that its best split is listed
        forest.splits[sizes.splits] = Split(
            span, reach(forest, rule.before, first, word, regret),
            reach(forest, rule.after, word + rule.gap, end, regret), arc,
        )
        sizes.splits += 1
    return True


cdef vectorised prune(Forest* forest, const Table* tables, bint single_root, bint* fits) noexcept nogil:
    cdef int width, first, last, n = forest.n
    cdef Rule halves
    memset(forest.numbers, 0, 6 * forest.n * (n + 1) * sizeof(int))
    forest.sizes[0], fits[0] = Sizes(1, 0, 1), False
    reach(forest, COVERED, 0, n, 0)
    for last in range(n - 1, -1, -1):
        halves = Rule(COVERED, LEFT, 0, 0 if single_root else last, 0)
        if not (
            expand(forest, tables, COVERED, 0, last + 1, Rule(OPENED, RIGHT, 0, last, 0), -1)
            and expand(forest, tables, OPENED, 0, last, halves, last * (n + 1))
        ):
            return
    for width in range(n - 1, 0, -1):
        for first in range(n - width):
            last = first + width
            halves = Rule(RIGHT, LEFT, first, last - 1, 1)
            if not (
                expand(forest, tables, RIGHT, first, last, Rule(RIGHT_ARC, RIGHT, first + 1, last, 0), -1)
                and expand(forest, tables, LEFT, first, last, Rule(LEFT, LEFT_ARC, first, last - 1, 0), -1)
                and expand(forest, tables, RIGHT_ARC, first, last, halves, last * n + first)
                and expand(forest, tables, LEFT_ARC, first, last, halves, first * n + last)
            ):
                return
    fits[0] = True


# From the full chart, after read_tree. Returns False if too many trees tie.
cdef bint make_shortlist(const Chart* chart, int n, bint single_root, void* memory) noexcept nogil:
    cdef Forest forest = forest_in(memory, n)
    cdef Table[6] tables = [
        chart.right, chart.left, chart.right_arc, chart.left_arc, Table(chart.covered, 0, 1), Table(chart.opened, 0, 1)
    ]
    cdef bint fits = False
    forest.limit = tuning.WIDEST_REGRET
    while not fits and forest.limit > tuning.NARROWEST_REGRET:
        prune(&forest, tables, single_root, &fits)
        forest.limit *= 0.6
    return fits


cdef inline double score_of(const Forest* forest, const Split* split) noexcept nogil:
    return (forest.values[split.before] + forest.arc_scores[split.arc]) + forest.values[split.after]


cdef int* read_span(const Forest* forest, int span, int* vertex) noexcept nogil:
    cdef const Split* split
    while span:
        split = forest.splits + forest.starts[span]
        while score_of(forest, split) < forest.values[span]:
            split += 1
        if split.arc:
            vertex[0], vertex = forest.parts[split.arc], vertex + 1
        vertex, span = read_span(forest, split.before, vertex), split.after
    return vertex


# Writes the best tree's parts, in any order, or returns False.
cdef bint best_on_shortlist(const double* scores, int n, int* vertex, void* memory) noexcept nogil:
    cdef Forest forest = forest_in(memory, n)
    cdef const Split* split
    cdef Py_ssize_t i
    fill(forest.values, forest.sizes.spans, -INFINITY)
    forest.values[0] = forest.arc_scores[0] = 0
    for i in range(1, forest.sizes.arcs):
        forest.arc_scores[i] = scores[forest.parts[i]]
    for i in range(forest.sizes.splits - 1, -1, -1):
        split = forest.splits + i
        forest.values[split.span] = max(forest.values[split.span], score_of(&forest, split))
    if forest.values[1] == -INFINITY:
        return False
    read_span(&forest, 1, vertex)
    return True
