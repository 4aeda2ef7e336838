"""Writes a solved item's marginals, and adds up its value. With gold, those are marginals less gold, and the loss."""


# A sum of scores times amounts. Fills are counted apart, since those that gold shares would swamp the rest.
cdef struct Total:
    double level  # scores below this are fills
    double fills, n_fills, rest
    int forbidden  # the position of a score of -inf, or -1


cdef inline void add_term(Total* total, int position, double score, double shift, double amount) noexcept nogil:
    if score < total.level:
        if score == -INFINITY and total.forbidden < 0:
            total.forbidden = position
        total.fills, total.n_fills, score = total.fills + score * amount, total.n_fills + amount, 0
    total.rest += (score + shift) * amount


cdef int list_in_use(const Program* program, int* used) noexcept nogil:
    """The variables that the solution or gold has on."""
    cdef const char* gold = program.input.gold
    cdef int i, count = program.n_valued if program.lower == NULL else program.size, first = count
    for i in range(count):
        used[i] = i
    count += list_above(program.marginals, count, program.size, 0, used + count)
    if gold != NULL:
        for i in range(first, program.size):
            if program.positions[i] >= 0 and gold[program.positions[i]] and not program.marginals[i] > 0:
                used[count] = i
                count += 1
    return count


cdef int write_marginals(const Program* program, double temperature, Numbers target, Total* total) except -1 nogil:
    cdef int* used = ints(&program.space.temp, program.size + 1)
    cdef double u, on, shift
    cdef int i, position
    for i in used[:list_in_use(program, used)]:
        position, u = program.positions[i], program.marginals[i]
        if position >= 0:
            on = gold_at(&program.input, position)
            if u != on:
                shift = program.input.margin * (1 - on) - temperature * (u + on) / 2
                add_term(total, position, read(program.input.scores, position), shift, u - on)
            if temperature == 0 and target.single and <float>u == 1 != u:
                u = 1 - FLT_EPSILON  # so that it does not pass for a 0/1 assignment
            write(target, position, u - on)
    return 0


cdef vectorised write_extra_marginals(const Program* program, Numbers target, Total* total) noexcept nogil:
    cdef const Scope* scope
    cdef const double* amounts
    cdef int i, start, index
    cdef Bits used
    for scope in program.scopes[:program.n_scopes]:
        amounts = scope.extra_marginals
        for start in range(0, scope.extra_size, 64):
            used = 0
            for i in range(min(scope.extra_size - start, 64)):
                used |= <Bits>(amounts[start + i] != 0) << i
            while used:
                i, used = start + lowest_bit(used), used & (used - 1)
                index = scope.extra_positions[i] - program.input.size
                add_term(total, scope.extra_positions[i], read(program.input.extra, index), 0, amounts[i])
                write(target, index, amounts[i])


cdef int write_results(Item* item, double temperature, Numbers marginals, Numbers extra, Numbers value) except -1 nogil:
    """Returns SOLVED, or a Status that overrules the engine's."""
    cdef Program* program = &item.program
    cdef Total total = Total(-DBL_MAX, 0, 0, -item.outcome.overshoot * temperature, -1)
    cdef double each, count
    if item.extremes.fills != NULL:
        total.level = -tolerances.MODERATE / program.input.coldness
    write_marginals(program, temperature, marginals, &total)
    write_extra_marginals(program, extra, &total)
    if total.forbidden >= 0:
        blame(program, total.forbidden)
        return FORBIDDEN_GOLD
    note_marginals(&item.extremes, program)
    if item.extremes.in_use:
        each = common_fill(&item.extremes, &program.input, program.positions, program.size, program.scopes)
        if isnan(each):
            return OUT_OF_RANGE
        # All structures in the mixture have the same number of fills.
        count = rint(total.n_fills)
        total.fills = each * (count if fabs(total.n_fills - count) < tolerances.ACCURACY else total.n_fills)
    total.rest += total.fills
    write(value, 0, total.rest if program.input.gold == NULL else max(total.rest, 0.0))
    return SOLVED
