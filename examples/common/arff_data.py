"""Multilabel data in ARFF, with sparse or dense rows of numbers."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import arff
import numpy as np
import torch
from torch import Tensor

from common.files import InputError, numbered_lines

LARGEST = torch.finfo(torch.float32).max
BEFORE_COMMENT = re.compile(r"""(?:'[^']*'|"[^"]*"|[^%])*""")
SPARSE_INDEX = re.compile(r"[{,] *(\d+) ")
MEKA_LABELS = re.compile(r"(?:^|[\s:])-C\s+(-?\d+)")


class Dataset(NamedTuple):
    features: Tensor
    labels: Tensor

    def rows(self, index: Tensor) -> "Dataset":
        return Dataset(self.features[index], self.labels[index])


def read_arff(path: Path, labels: int | None = None) -> Dataset:
    """The labels are the last attributes, unless the relation's name has MEKA's `-C n`: the first n, or the last -n."""
    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        for number, line in numbered_lines(path):  # noqa: B007
            yield prepared(line)

    try:
        content = arff.load(lines(), return_type=arff.DENSE_GEN)
        is_label = label_columns(content["relation"], len(content["attributes"]), labels, path)
        rows = [as_numbers(row, is_label) for row in content["data"]]
    except arff.BadLayout:
        raise InputError(path, "expected @relation, then each @attribute, then @data", number) from None
    except arff.ArffException as error:
        raise InputError(path, error.message.replace("%d", str(number)), number) from None
    except ValueError as error:
        raise InputError(path, str(error), number) from None
    if not rows:
        raise InputError(path, "expected rows after @data")
    table = np.stack(rows)
    return Dataset(torch.tensor(table[:, ~is_label]), torch.tensor(table[:, is_label]))


def prepared(line: str) -> str:
    """Rewrites a line for liac-arff, which cannot read tabs or trailing comments and rounds `integer` attributes.

    It also raises on two mistakes that liac-arff would accept: an unknown declaration and a repeated index.
    """
    line = without_comment(line).expandtabs(1)
    if re.match(r"(?i)@(?!relation |attribute |data$)", line):
        raise ValueError(f"expected @relation, @attribute or @data, found {line[:60]!r}")
    for index, count in Counter(SPARSE_INDEX.findall(line) if line.startswith("{") else ()).most_common(1):
        if count > 1:
            raise ValueError(f"attribute {index} appears twice")
    return re.sub(r"(?i) integer$", " numeric", line)


def without_comment(line: str) -> str:
    return (BEFORE_COMMENT.findall(line)[0] if "%" in line else line).strip()


def label_columns(relation: str, attributes: int, labels: int | None, path: Path) -> np.ndarray:
    if declared := MEKA_LABELS.search(relation):
        count = int(declared[1])
        if labels not in (None, abs(count)):
            raise InputError(path, f"its relation says -C {count}, but --labels is {labels}")
    elif labels is None:
        raise InputError(path, "its relation has no -C option, so --labels must say how many labels it has")
    else:
        count = -labels
    if not 0 < abs(count) < attributes:
        raise InputError(path, f"{attributes} attributes are too few for {abs(count)} labels and a feature")
    return np.arange(attributes) < count if count > 0 else np.arange(attributes) >= attributes + count


def as_numbers(row: list[Any], is_label: np.ndarray) -> np.ndarray:
    values = np.array(row, float)  # a missing value becomes NaN
    for index in np.flatnonzero(~(abs(values) <= LARGEST)):
        fault = "has no value" if row[index] is None else f"must be finite in float32, not {row[index]}"
        raise ValueError(f"attribute {index} {fault}")
    for index in np.flatnonzero(is_label & (values != 0) & (values != 1)):
        raise ValueError(f"attribute {index} is a label, so it must be 0 or 1, not {values[index]:g}")
    return values.astype(np.float32)
