"""Reading the examples' input files, and reporting what is wrong with them."""

import sys
from collections.abc import Callable
from pathlib import Path


class InputError(Exception):
    def __init__(self, path: Path, message: str, line: int | None = None) -> None:
        super().__init__(f"{path}, line {line}: {message}" if line else f"{path}: {message}")


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    try:
        return list(enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1))
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise InputError(path, "this is not UTF-8 text; save the file as UTF-8", line) from None


def run(main: Callable[[], object]) -> None:
    """Call `main`; a missing or faulty file ends the program with a message in place of a traceback."""
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
