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
import operations
import ranks
import richer
import row_lengths
import structures
import wide
import workloads
from timing import add_device_option, on_cpu, use_device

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
    "ranks": lambda _: ranks.ranks(),
    "operations": lambda _: operations.operations(),
    "row-lengths": lambda _: row_lengths.row_lengths(),
}
DEVICE_SUITES = ["row-lengths"]  # These put their tensors on the device that --device names.


def main() -> None:
    names = [*SUITES, "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, help="the tables to print")
    parser.add_argument("--workloads", type=Path, help="a folder with arcs.npz, tags.npz and alignments.npz")
    parser.add_argument("--plot", type=Path, help="where to save the plot of time against size")
    add_device_option(parser)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="lpsmap")
    use_device(args.device)
    available = names if on_cpu() else DEVICE_SUITES
    if not set(args.only or ()) <= set(available):
        parser.error(f"on {args.device}, the tables are {', '.join(available)}")
    batches = workloads.load(args.workloads)
    for name in args.only or available:
        print(f"\n## {name}\n")
        if name == "growth":
            growth.growth(args.plot)
        else:
            SUITES[name](batches)


if __name__ == "__main__":
    main()
