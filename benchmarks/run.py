"""Times sparsemap beside its peers on one thread, in float64, and prints Markdown tables."""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path

import graphs
import growth
import losses
import mappings
import modules
import numpy as np
import richer
import structures
import torch
import wide
import workloads
from timing import both_passes

SUITES = {
    "solve": structures.solve,
    "distribution": structures.distribution,
    "argmax": structures.argmax,
    "partial": losses.partial_gold,
    "single": graphs.single,
    "graphs": graphs.graphs,
    "richer": lambda _: richer.richer(),
    "threads": structures.threads,
    "wide": lambda _: wide.wide(),
    "mappings": lambda _: mappings.mappings(),
    "layers": lambda _: modules.layers(),
}


def main() -> None:
    names = [*SUITES, "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="the tables to print")
    parser.add_argument("--workloads", type=Path, help="a folder with arcs.npz, tags.npz and alignments.npz")
    parser.add_argument("--plot", type=Path, help="where to save the plot of time against size")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="lpsmap")
    torch.set_num_threads(1)
    both_passes(torch.sin, np.zeros(1), budget=0)  # autograd imports modules on its first call
    batches = workloads.load(args.workloads)
    for name in args.only:
        print(f"\n## {name}\n")
        if name == "growth":
            growth.growth(args.plot)
        else:
            SUITES[name](batches)


if __name__ == "__main__":
    main()
