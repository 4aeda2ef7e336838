"""Reading the examples' input files, and reporting what is wrong with them."""

import csv
import sys
from collections.abc import Callable, Sequence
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


def tab_separated(path: Path, number: int, line: str) -> list[str]:
    """One line's cells, which may be quoted as spreadsheets and pandas write them, with single blanks inside."""
    try:
        return [" ".join(cell.split()) for cell in next(csv.reader([line], csv.excel_tab, strict=True))]
    except csv.Error:
        raise InputError(path, f'a field that starts with " must be quoted whole, in {line!r}', number) from None


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """A bad path should fail before training, not after. None stands for an option that was not given."""
    taken = [path for path in inputs if path]
    for path in filter(None, outputs):
        path.open("a").close()
        if any(map(path.samefile, taken)):
            raise InputError(path, "writing here would overwrite another file of this command")
        taken.append(path)


def run(main: Callable[[], object]) -> None:
    """Call `main`; a missing or faulty file ends the program with a message in place of a traceback."""
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
