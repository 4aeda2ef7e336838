"""Multilabel data in ARFF, with sparse or dense rows of numbers. The labels are the last attributes."""

import re
from pathlib import Path
from typing import NamedTuple

import torch
from files import InputError, numbered_lines
from torch import Tensor

LARGEST = torch.finfo(torch.float32).max
BEFORE_COMMENT = re.compile(r"""(?:'[^']*'|"[^"]*"|[^%])*""")
FIRST_NOMINAL_VALUE = re.compile(r"\{([^{},]*)[^{}]*\}$")


class Dataset(NamedTuple):
    features: Tensor
    labels: Tensor

    def rows(self, index: Tensor) -> "Dataset":
        return Dataset(self.features[index], self.labels[index])


def read_arff(path: Path, labels: int) -> Dataset:
    lines = [(number, text) for number, line in numbered_lines(path) if (text := without_comment(line))]
    keywords = [line.split()[0].lower() for _, line in lines]
    if "@data" not in keywords[:-1]:
        raise InputError(path, "expected a line with @data, and rows after it")
    header, rows = lines[: keywords.index("@data")], lines[keywords.index("@data") + 1 :]
    defaults = []  # what each attribute is in a sparse row that leaves it out
    for (number, line), keyword in zip(header, keywords, strict=False):
        if keyword == "@attribute":
            defaults.append(unquoted(nominal[1]) if (nominal := FIRST_NOMINAL_VALUE.search(line)) else "0")
        elif keyword != "@relation":
            raise InputError(path, f"expected @relation, @attribute or @data, found {line[:60]!r}", number)
    if len(defaults) <= labels:
        raise InputError(path, f"{len(defaults)} attributes are too few for {labels} labels and a feature")
    table = torch.zeros(len(rows), len(defaults))
    unusual = {index: default for index, default in enumerate(defaults) if not re.fullmatch(r"0(\.0*)?", default)}
    for row, (number, line) in zip(table, rows, strict=True):
        try:
            entries = split_row(line, len(defaults))
            if left_out := [index for index in unusual if index not in entries]:
                raise ValueError(
                    f"a sparse row leaves out attribute {left_out[0]}, which then means {unusual[left_out[0]]!r}; "
                    "if it should mean 0, list 0 first among the attribute's values"
                )
            values = [parse_value(text, index, index >= len(defaults) - labels) for index, text in entries.items()]
        except ValueError as error:
            raise InputError(path, str(error), number) from None
        row[list(entries)] = torch.tensor(values)
    return Dataset(table[:, :-labels], table[:, -labels:])


def without_comment(line: str) -> str:
    return (BEFORE_COMMENT.findall(line)[0] if "%" in line else line).strip()


def unquoted(text: str) -> str:
    return text.strip().strip("'\"")


def split_row(line: str, attributes: int) -> dict[int, str]:
    """The text of each attribute that the row lists."""
    if not line.startswith("{"):
        if len(texts := line.removesuffix(",").split(",")) != attributes:
            raise ValueError(f"expected {attributes} values, found {len(texts)}")
        return dict(enumerate(texts))
    if not line.endswith("}"):
        raise ValueError("a sparse row must end with }")
    entries = {}
    for entry in filter(None, map(str.split, line[1:-1].split(","))):
        if len(entry) != 2 or not entry[0].isdecimal() or int(entry[0]) >= attributes:
            raise ValueError(f"expected an attribute index below {attributes} and a value, found {' '.join(entry)!r}")
        if int(entry[0]) in entries:
            raise ValueError(f"attribute {entry[0]} appears twice")
        entries[int(entry[0])] = entry[1]
    return entries


def parse_value(text: str, index: int, is_label: bool) -> float:
    try:
        value = float(unquoted(text))
    except ValueError:
        raise ValueError(f"attribute {index} must be a number, not {unquoted(text)!r}") from None
    if not abs(value) <= LARGEST:
        raise ValueError(f"attribute {index} must be finite in float32, not {value}")
    if is_label and value not in (0, 1):
        raise ValueError(f"attribute {index} is a label, so it must be 0 or 1, not {value:g}")
    return value
