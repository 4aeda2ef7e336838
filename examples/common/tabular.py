"""What the examples on ARFF files share: their options, their two files, and random choices of rows."""

import argparse
from collections.abc import Sequence

import torch
from torch import Tensor

from common.arff_data import Dataset, read_arff
from common.files import InputError
from common.training import parse_with_files, positive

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


def dev_and_train_rows(count: int) -> Sequence[Tensor]:
    return torch.randperm(count).tensor_split([count // DEV_EVERY])


def shuffled_rows(count: int) -> Sequence[Tensor]:
    """An epoch's batches."""
    return torch.randperm(count).split(64)
