"""What the examples on ARFF files share: their options, their two files, their splits and their batches."""

import argparse
from collections.abc import Callable, Sequence

import torch

from common.arff_data import Dataset, read_arff
from common.files import InputError
from common.training import parse_with_files, positive, seed_everything

DEV_EVERY = 5


def parse_with_tables(options: argparse.ArgumentParser, argv: Sequence[str] | None) -> argparse.Namespace:
    options.add_argument("--labels", type=positive, help="how many labels come last, unless the files say -C n")
    args = parse_with_files(options, argv, ("train", "test"))
    if args.labels and not args.train:
        options.error("--labels needs --train and --test")
    return args


def read_tables(args: argparse.Namespace) -> tuple[Dataset, Dataset]:
    train, test = read_arff(args.train, args.labels), read_arff(args.test, args.labels)
    if len(train.labels) < DEV_EVERY:
        raise InputError(args.train, f"at least {DEV_EVERY} rows are needed, so that some can be held out")
    if (found := test.features.shape[1]) != (expected := train.features.shape[1]):
        raise InputError(args.test, f"it has {found} features, but {args.train} has {expected}")
    if (found := test.labels.shape[1]) != (expected := train.labels.shape[1]):
        raise InputError(args.test, f"it has {found} labels, but {args.train} has {expected}")
    return train, test


def options_and_splits(
    options: argparse.ArgumentParser,
    argv: Sequence[str] | None,
    read: Callable[[argparse.Namespace], tuple[Dataset, Dataset]],
    generate: Callable[[], tuple[Dataset, Dataset]],
) -> tuple[argparse.Namespace, tuple[Dataset, Dataset, Dataset]]:
    """Parses the command line, reads or generates the two tables, and holds out random rows of the first."""
    args = parse_with_tables(options, argv)
    seed_everything(args.seed)
    known, test = read(args) if args.train else generate()
    count = len(known.features)
    dev, train = map(known.rows, torch.randperm(count).tensor_split([count // DEV_EVERY]))
    return args, (train, dev, test)


def shuffled_batches(data: Dataset) -> list[Dataset]:
    return [data.rows(index) for index in torch.randperm(len(data.features)).split(64)]


def first_and_rest(data: Dataset, count: int) -> tuple[Dataset, Dataset]:
    first, rest = torch.arange(len(data.features)).tensor_split([count])
    return data.rows(first), data.rows(rest)
