"""The best projective tree with sibling scores, by the second-order algorithm of McDonald and Pereira (2006).

A dependent's *sibling* is the one before it on the same side of their head, counted outwards. The first on each side
has none. The chart is Eisner's with one more table, for the words between two siblings.

The sibling scores are listed as `fill_sibling_chart` reads them: by an arc's width, by blocks of four first words, and
by the sibling's distance from the first word. Each such entry has four arcs to the right and four to the left. If the
root may have several dependents, their scores follow as [dependent, earlier sibling].
"""


cdef struct SiblingChart:
    Chart chart  # `opened` holds the best score of all up to a dependent of the root, before its right half
    Table between  # a right half from the first word and a left half from the last, side by side
    Py_ssize_t n
    const double* siblings
    int* starts  # of each width's scores; the root's are at n


cdef inline size_t sibling_scratch(size_t n) noexcept nogil:
    return eisner_scratch(n) + (n + 1) * (n + 9) * sizeof(double)


cdef inline Py_ssize_t scores_of_width(Py_ssize_t n, Py_ssize_t width) noexcept nogil:
    return (n - width + 3) // 4 * (width - 1) * 8


cdef SiblingChart sibling_chart(int n, const double* siblings, void* scratch) noexcept nogil:
    cdef Chart chart = full_chart(n, scratch)
    cdef Table between = chart.right
    cdef Py_ssize_t width
    between.data = <double*>(<char*>scratch + eisner_scratch(n))
    cdef int* starts = <int*>(between.data + n * between.by_last)
    starts[1] = 0
    for width in range(1, n):
        starts[width + 1] = starts[width] + scores_of_width(n, width)
    return SiblingChart(chart, between, n, siblings, starts)


cdef inline int sibling_part(const SiblingChart* self, int dependent, int head, int sibling) noexcept nogil:
    if head == dependent:
        return self.starts[self.n] + dependent * (dependent - 1) // 2 + sibling
    cdef int first = min(dependent, head), width = max(dependent, head) - first
    cdef int entry = first // 4 * (width - 1) + sibling - first - 1
    return self.starts[width] + 8 * entry + 4 * (dependent < head) + first % 4


cdef int locate_siblings(const Scope* scope, bint single_root, int start, int size, int* positions) noexcept nogil:
    """The caller's array is [dependent, head, sibling]. Its last two axes have the root first, or on the diagonal."""
    cdef const int* words = scope.kept_rows
    cdef Py_ssize_t n = scope.shape.rows, cols = scope.padded.rows
    cdef bint root_column = size != cols * cols * cols
    cdef int width, block, split, lane, first, last, word, count = 0
    cdef int[8] bases
    cdef int[4] firsts
    cols += root_column
    for width in range(2, n):
        for block in range(0, n - width, 4):
            for lane in range(4):
                firsts[lane] = min(block + lane, n - width - 1)  # a lane past the last arc repeats it
                first, last = words[firsts[lane]], words[firsts[lane] + width]
                bases[lane] = start + (last * cols + first + root_column) * cols + root_column
                bases[4 + lane] = start + (first * cols + last + root_column) * cols + root_column
            for split in range(1, width):
                for lane in range(4):
                    word = words[firsts[lane] + split]
                    positions[count + lane], positions[count + 4 + lane] = bases[lane] + word, bases[4 + lane] + word
                count += 8
    if not single_root:
        for last in words[:n]:
            for word in words[:n]:
                if word < last:
                    positions[count] = start + (last * cols + (0 if root_column else last)) * cols + word + root_column
                    count += 1
    return count


cdef vectorised fill_sibling_chart(const SiblingChart* self, const double* scores) noexcept nogil:
    cdef Py_ssize_t width, first, _split, row, near, far, n = self.n, stride = self.between.by_last
    cdef double* right = self.chart.right.data
    cdef double* left = self.chart.left.data
    cdef double* right_arc = self.chart.right_arc.data
    cdef double* left_arc = self.chart.left_arc.data
    cdef double* between = self.between.data
    cdef const double* siblings = self.siblings
    cdef Lanes inside, to_right, to_left, under_right, under_left, near_arc, far_arc
    open_chart(&self.chart, scores, n)
    for width in range(1, n):
        row = width * stride
        for first in range(0, n - width, 4):
            inside = under_right = load(left + row - stride + first + 1)
            under_left = load(right + row - stride + first)
            to_right = to_left = splat(-INFINITY)
            near, far = first, row + first
            for _split in range(1, width):
                near += stride  # [split, first]
                far += 1 - stride  # [width - split, first + split]
                near_arc, far_arc = load(right_arc + near), load(left_arc + far)
                inside = larger(inside, plus(load(right + near), load(left + far - stride + 1)))
                to_right = larger(to_right, plus(near_arc, load(right + far)))
                to_left = larger(to_left, plus(load(left + near), far_arc))
                under_right = larger(under_right, plus(plus(near_arc, load(between + far)), load(siblings)))
                under_left = larger(under_left, plus(plus(load(between + near), far_arc), load(siblings + 4)))
                siblings += 8
            store(between + row + first, inside)
            near_arc = plus(under_right, load(right_arc + row + first))
            store(right_arc + row + first, near_arc)
            store(right + row + first, larger(to_right, near_arc))
            far_arc = plus(under_left, load(left_arc + row + first))
            store(left_arc + row + first, far_arc)
            store(left + row + first, larger(to_left, far_arc))


cdef int best_sibling(const SiblingChart* self, int dependent, int head, double* best) noexcept nogil:
    """Returns -1 for none. `best` gets the score of all that lies under the arc, or before it if it is the root's."""
    cdef const Chart* chart = &self.chart
    cdef int sibling, found = -1, low = 0 if head == dependent else min(head, dependent) + 1
    cdef double score
    best[0] = span_score(&chart.right, dependent, head - 1) if dependent < head else span_score(
        &chart.left, low, dependent
    )
    for sibling in range(low, max(head, dependent)):
        if dependent < head:
            score = span_score(&self.between, dependent, sibling) + span_score(&chart.left_arc, sibling, head)
        else:
            score = chart.opened[sibling] if head == dependent else span_score(&chart.right_arc, head, sibling)
            score += span_score(&self.between, sibling, dependent)
        score += self.siblings[sibling_part(self, dependent, head, sibling)]
        found, best[0] = sibling if score > best[0] else found, max(best[0], score)
    return found


cdef void read_half(const SiblingChart* self, int head, int end, int* vertex) noexcept nogil:
    """The head's dependents on one side, with all under them as far as the word `end`."""
    cdef const Chart* chart = &self.chart
    cdef int outermost
    if end == head:
        return
    if end > head:
        outermost = best_split(&chart.right_arc, &chart.right, head, end, head + 1, end, 0)
    else:
        outermost = best_split(&chart.left, &chart.left_arc, end, head, end, head - 1, 0)
    read_half(self, outermost, end, vertex)
    read_siblings(self, outermost, head, False, vertex)


cdef void read_siblings(const SiblingChart* self, int dependent, int head, bint only, int* vertex) noexcept nogil:
    """From this dependent inwards. For the root, `head` is -1. Heads go to `vertex`, and sibling parts after them."""
    cdef int sibling, first, last, split, own
    cdef double best
    while True:
        own = vertex[dependent] = dependent if head < 0 else head
        sibling = -1 if only else best_sibling(self, dependent, own, &best)
        if sibling < 0:
            vertex[self.n + dependent] = -1
            read_half(self, dependent, head + 1 if dependent > head else head - 1, vertex)
            return
        vertex[self.n + dependent] = sibling_part(self, dependent, own, sibling)
        first, last = min(dependent, sibling), max(dependent, sibling)
        split = best_split(&self.chart.right, &self.chart.left, first, last, first, last - 1, 1)
        read_half(self, first, split, vertex)
        read_half(self, last, split + 1, vertex)
        dependent = sibling


cdef bint best_with_siblings(
    const double* scores, const double* siblings, int n, bint single_root, int* vertex, void* scratch
) noexcept nogil:
    cdef SiblingChart self = sibling_chart(n, siblings, scratch)
    cdef int word, found = -1
    cdef double score, best = -INFINITY
    fill_sibling_chart(&self, scores)
    for word in range(n):
        score = span_score(&self.chart.left, 0, word)
        if not single_root:
            best_sibling(&self, word, word, &score)
        self.chart.opened[word] = score + scores[word * (n + 1)]
        score = self.chart.opened[word] + span_score(&self.chart.right, word, n - 1)
        found, best = word if score > best else found, max(best, score)
    if found < 0:
        return False
    read_half(&self, found, n - 1, vertex)
    read_siblings(&self, found, -1, single_root, vertex)
    return True
