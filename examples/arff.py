"""Multilabel data in ARFF, with sparse or dense rows of numbers. The labels are the last attributes."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from files import InputError, numbered_lines
from torch import Tensor


class Dataset(NamedTuple):
    features: Tensor
    labels: Tensor

    def rows(self, index: Tensor) -> "Dataset":
        return Dataset(self.features[index], self.labels[index])


def read_arff(path: Path, labels: int) -> Dataset:
    lines = [(number, text) for number, line in numbered_lines(path) if (text := line.split("%")[0].strip())]
    keywords = [line.split()[0].lower() for _, line in lines]
    if "@data" not in keywords[:-1]:
        raise InputError(path, "expected a line with @data, and rows after it")
    attributes, rows = keywords.count("@attribute"), lines[keywords.index("@data") + 1 :]
    if attributes <= labels:
        raise InputError(path, f"{attributes} attributes are too few for {labels} labels and a feature")
    table = torch.zeros(len(rows), attributes)
    for row, (number, line) in zip(table, rows, strict=True):
        try:
            values = parse_row(line, attributes, labels)
        except ValueError as error:
            raise InputError(path, str(error), number) from None
        row[list(values)] = torch.tensor(list(values.values()))
    return Dataset(table[:, :-labels], table[:, -labels:])


def parse_row(line: str, attributes: int, labels: int) -> dict[int, float]:
    entries = [entry.split() for entry in line.strip("{}").split(",") if entry.strip()]
    if not line.startswith("{"):
        if len(entries) != attributes:
            raise ValueError(f"expected {attributes} values, found {len(entries)}")
        entries = [[str(index), *entry] for index, entry in enumerate(entries)]
    elif not line.endswith("}"):
        raise ValueError("a sparse row must end with }")
    values = {}
    for entry in entries:
        if len(entry) != 2 or not entry[0].isdecimal() or int(entry[0]) >= attributes:
            raise ValueError(f"expected an attribute index below {attributes} and a value, found {' '.join(entry)!r}")
        index, value = int(entry[0]), float(entry[1])
        if not math.isfinite(value):
            raise ValueError(f"attribute {index} must be finite, not {entry[1]}")
        if index >= attributes - labels and value not in (0, 1):
            raise ValueError(f"attribute {index} is a label, so it must be 0 or 1, not {entry[1]}")
        values[index] = value
    return values
