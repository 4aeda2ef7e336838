"""Many random solves, each checked by a certificate: `python tests/soak.py [solves] [first seed]`."""

import argparse
import itertools
import resource
import sys
from collections import Counter
from functools import partial

import numpy as np
from trials import try_factor, try_graph, try_larger

TRIALS = {"small": partial(try_factor, batch=(40,)), "graphs": try_graph, "larger": try_larger}
TURNS = ["graphs", "small", "small"] * 4 + ["larger"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("solves", type=int, nargs="?", default=1_000_000)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    args = parser.parse_args()
    counts, reported = Counter(), 0
    for seed in itertools.count(args.seed):
        rng, choices = np.random.default_rng(seed), []

        def choose(options, rng=rng, choices=choices):
            choices.append(options[rng.integers(len(options))])
            return choices[-1]

        kind = TURNS[seed % len(TURNS)]
        try:
            solved = TRIALS[kind](choose, rng)
            counts[kind] += solved
            counts["infeasible"] += solved == 0
        except Exception as error:
            counts["failures"] += 1
            print(f"seed {seed}: {kind} {choices}: {error!r:.200}", flush=True)
        total = sum(counts[kind] for kind in TRIALS)
        if 10 * total // args.solves > reported:
            reported = 10 * total // args.solves
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(f"{total:,} solves: {dict(counts)}; peak resident size {peak}", flush=True)
        if total >= args.solves:
            sys.exit(counts["failures"] > 0)


if __name__ == "__main__":
    main()
