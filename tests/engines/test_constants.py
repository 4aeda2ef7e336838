"""The two tables of numbers that the compiled core reads."""

import re
from collections import Counter
from pathlib import Path

import pytest

from sparsemap._ext.base import tolerances, tuning


@pytest.mark.parametrize("table", [tolerances, tuning])
def test_no_number_is_defined_twice(table):
    """The later one would silently change another solver."""
    names = Counter(re.findall(r"^([A-Z]\w*) =", Path(table.__file__).read_text("utf-8"), re.MULTILINE))
    assert names
    assert [name for name, count in names.items() if count > 1] == []
