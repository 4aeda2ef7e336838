"""Writes api.md from the docstrings: `python docs/write_api.py`."""

import importlib
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

MODULES = ["sparsemap", "sparsemap.nn", "sparsemap.decoding", "sparsemap.plot", "sparsemap.lpsmap"]
PAGE = Path(__file__).with_name("api.md")


def signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(bare)))


def markdown(docstring: str) -> str:
    """Sections such as Args become lists."""
    text = re.sub(r"^(Args|Attributes):\n", "", inspect.cleandoc(docstring), flags=re.MULTILINE)
    text = re.sub(r"^    (\w[\w, ]*):", r"- `\1`:", text, flags=re.MULTILINE)
    text = re.sub(r"^>>> .*(\n.+)*", r"~~~pycon\n\g<0>\n~~~", text, flags=re.MULTILINE)
    return re.sub(r"^ {8}", "  ", text, flags=re.MULTILINE).replace("``", "`")


def is_ours(value: Any) -> bool:
    return getattr(value, "__module__", "").startswith("sparsemap")


def entries(name: str, value: Any) -> Iterator[str]:
    call = value.__init__ if inspect.isclass(value) else value
    yield f"### {name}"
    if value.__name__ != name:
        yield f"Another name for `{value.__name__}`."
        return
    if is_ours(call) and name not in ("Solution", "Distribution", "Variables"):  # which users do not build
        yield f"`{name}{signature(call)}`"
    yield markdown(value.__doc__)
    for key, member in vars(value).items() if inspect.isclass(value) else ():
        has_code = inspect.isfunction(member) or isinstance(member, property | cached_property)
        if has_code and member.__doc__ and not key.startswith("_") and not member.__doc__.startswith("Internal:"):
            yield f"**`{key}{signature(member) if inspect.isfunction(member) else ''}`**: {markdown(member.__doc__)}"


def page() -> str:
    blocks = ["# API reference", "`python docs/write_api.py` writes this page from the docstrings."]
    for module in map(importlib.import_module, MODULES):
        blocks += [f"## {module.__name__}", markdown(module.__doc__)]
        for name in module.__all__:
            blocks += entries(name, getattr(module, name))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
