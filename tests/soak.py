"""Many random solves, each checked by a certificate: `python tests/soak.py [solves] [first seed]`."""

import argparse
import itertools
import resource
import sys
import traceback
from collections import Counter

import numpy as np
from trials import try_factor, try_graph

BATCH = (40,)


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

        kind = "graphs" if seed % 3 == 0 else "factors"
        try:
            solved = try_graph(choose, rng) if kind == "graphs" else try_factor(choose, rng, BATCH)
            counts[kind] += solved
            counts["infeasible"] += solved == 0
        except Exception as error:
            counts["failures"] += 1
            where = traceback.extract_tb(error.__traceback__)[1].lineno
            name = "graph" if kind == "graphs" else choices.pop(0)[0](choices[0]).name
            print(f"seed {seed}, line {where}: {name} {choices}: {error!r:.150}", flush=True)
        total = counts["graphs"] + counts["factors"]
        if 10 * total // args.solves > reported:
            reported = 10 * total // args.solves
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(f"{total:,} solves: {dict(counts)}; peak resident size {peak}", flush=True)
        if total >= args.solves:
            sys.exit(counts["failures"] > 0)


if __name__ == "__main__":
    main()
