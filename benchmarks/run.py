"""Times sparsemap beside its peers on one thread, and prints Markdown tables."""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path

import constraints
import graphs
import growth
import losses
import mappings
import modules
import operations
import paths
import ranks
import richer
import row_lengths
import structures
import tag_losses
import transport
import tree_losses
import wide
import workloads
from timing import add_device_option, on_cpu, use_device

# First come the peers that users would otherwise keep.
SUITES = {
    "tag-losses": tag_losses.tag_losses,
    "tree-losses": tree_losses.tree_losses,
    "richer": lambda _: richer.richer(),
    "paths": lambda _: paths.paths(),
    "constraints": lambda _: constraints.main(),
    "transport": lambda _: transport.transport(),
    "ranks": lambda _: ranks.ranks(),
    "row-lengths": lambda _: row_lengths.row_lengths(),
    "operations": lambda _: operations.operations(),
    "solve": structures.solve,
    "distribution": structures.distribution,
    "argmax": structures.argmax,
    "partial": losses.partial_gold,
    "single": graphs.single,
    "graphs": graphs.graphs,
    "threads": structures.threads,
    "wide": lambda _: wide.wide(),
    "mappings": lambda _: mappings.mappings(),
    "layers": lambda _: modules.layers(),
}
# These put their tensors on the device that --device names.
DEVICE_SUITES = ["tag-losses", "tree-losses", "row-lengths"]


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
