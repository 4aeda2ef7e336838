"""Many medium problems, checked by certificates and differences: `make soak ARGS="[cases] [first seed]"`."""

import argparse
import multiprocessing
import os
import signal
import sys
import time
from collections import Counter
from functools import partial

import numpy as np

from support.stress.factors import PATHS, RICHER, try_factor
from support.stress.graphs import try_graph
from support.stress.programs import try_program
from support.stress.transport import try_transport


def try_seed(seed, log):
    if seed % 20 == 6:
        return try_factor(np.random.default_rng(seed), log, RICHER)
    if seed % 20 == 12:
        return try_factor(np.random.default_rng(seed), log, PATHS)
    if seed % 20 == 16:
        return try_transport(np.random.default_rng(seed), log)
    if seed % 20 == 18:
        return try_program(np.random.default_rng(seed), log)
    return (try_graph if seed % 2 else try_factor)(np.random.default_rng(seed), log)


def outcome_of(seed, patience):
    log, start = {}, time.perf_counter()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(patience)
    try:
        outcome = try_seed(seed, log)
    except BaseException as error:  # Neither pytest's failures nor the alarm derive from Exception.
        outcome = "failures"
        print(f"seed {seed}: {log}: {error!r:.200}", flush=True)
    signal.alarm(0)
    return log["name"], outcome, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, nargs="?", default=200_000)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--patience", type=int, default=120, help="seconds after which a case counts as a hang")
    args = parser.parse_args()
    outcomes, counts, seconds = Counter(), Counter(), Counter()
    with multiprocessing.Pool(args.processes) as pool:
        results = pool.imap_unordered(
            partial(outcome_of, patience=args.patience), range(args.seed, args.seed + args.cases), 20
        )
        for done, (name, outcome, elapsed) in enumerate(results, 1):
            outcomes[outcome], counts[name], seconds[name] = (
                outcomes[outcome] + 1,
                counts[name] + 1,
                seconds[name] + elapsed,
            )
            if done % max(args.cases // 10, 1) == 0:
                print(f"{done:,} cases: {dict(outcomes)}", flush=True)
    for name, count in sorted(counts.items()):
        print(f"{name}: {count:,} cases, {1e3 * seconds[name] / count:.0f} ms each")
    sys.exit(outcomes["failures"] > 0)


if __name__ == "__main__":
    main()
