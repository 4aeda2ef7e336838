"""Segmentations as the paths of a network.

With transitions, each boundary has a node for each label that ends there, and then one for each that starts. Without,
it has one node. The two outer boundaries always have one.
"""


cdef struct SegmentNetwork:
    Network base
    Trellis trellis


cdef inline int node_at(const Trellis* trellis, Py_ssize_t b, int label, bint starts) noexcept nogil:
    if trellis.transitions == NULL:
        return b
    return 0 if b == 0 else (2 * b - 1) * trellis.k + (0 if b == trellis.n else starts * trellis.k + label)


cdef inline const Pin* apply_pins(const Pin* pins, int first, int count, double* values) noexcept nogil:
    while pins.node < first + count:
        values[pins.node - first], pins = pins.value, pins + 1
    return pins


cdef vectorised fill_pinned(const Trellis* self, const Pin* pins, double toll) noexcept nogil:
    cdef Py_ssize_t b, label, k = self.k
    fill(self.opened, k, 0)
    pins += 1
    for b in range(1, self.n):
        if self.transitions == NULL and pins.node == b:
            fill(self.opened + b * k, k, pins.value)
            pins += 1
            continue
        end_segments(self, b)
        for label in range(k):
            self.ended[b * k + label] -= toll
        if self.transitions != NULL:
            pins = apply_pins(pins, node_at(self, b, 0, False), k, self.ended + b * k)
        cross_boundary(self.ended + b * k, self.transitions, k, self.opened + b * k)
        if self.transitions != NULL:
            pins = apply_pins(pins, node_at(self, b, 0, True), k, self.opened + b * k)


cdef void relax_segments(Network* network, const Pin* pins) noexcept nogil:
    (<SegmentNetwork*>network).trellis.scores = network.scores
    fill_pinned(&(<SegmentNetwork*>network).trellis, pins, network.toll)


cdef int list_transitions(const Trellis* self, int b, int label, Arc* arcs) noexcept nogil:
    cdef int previous, k = self.k, first = node_at(self, b, 0, False)
    cdef double score
    for previous in range(k):
        score = self.transitions[previous * k + label]
        arcs[previous] = Arc(first + previous, ~(previous * k + label), score, self.ended[b * k + previous] + score)
    return k


cdef int list_segments(const Network* network, int node, Arc* arcs) noexcept nogil:
    cdef const Trellis* self = &(<const SegmentNetwork*>network).trellis
    cdef int first, label, part, count = 0, k = self.k, b = node, low = 0, high = k
    cdef double reach
    if self.transitions != NULL:
        b, label = (node // k + 1) // 2, node % k
        if node // k % 2 == 0:
            return list_transitions(self, b, label, arcs)
        if b < self.n:
            low, high = label, label + 1
    for label in range(low, high):
        for first in range(b - 1, max(b - self.widths, 0) - 1, -1):
            part = (first * self.widths + b - first - 1) * k + label
            reach = self.opened[first * k + label] + self.scores[part] - network.toll
            arcs[count], count = Arc(node_at(self, first, label, True), part, self.scores[part], reach), count + 1
    return count


cdef Network* new_segment_network(Trellis trellis, Arena* arena) except NULL nogil:
    cdef SegmentNetwork* self = <SegmentNetwork*>take(arena, sizeof(SegmentNetwork))
    self.trellis, self.base.relax, self.base.list_arcs = trellis, relax_segments, list_segments
    self.base.source, self.base.target = 0, node_at(&trellis, trellis.n, 0, False)
    self.base.most_arcs, self.base.few_steps = trellis.widths * trellis.k, tuning.FEW_SEGMENT_STEPS
    self.base.cost = 2.0 * trellis.n * trellis.k * (trellis.k + trellis.widths)
    return &self.base
