"""Checks the installed package: its files, its metadata, one known answer, and the examples of three pages."""

import contextlib
import importlib.metadata
import importlib.util
import io
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import sparsemap

CHECKOUT = Path(__file__).resolve().parent.parent
INSTALLED = Path(sparsemap.__file__).resolve().parent


def check_files() -> None:
    source = CHECKOUT / "sparsemap"
    assert source != INSTALLED, "the checkout shadows the installed package"
    shipped = [path for path in source.rglob("*") if path.suffix in (".py", ".pyi", ".typed", ".pxd", ".h")]
    missing = [path for path in shipped if not (INSTALLED / path.relative_to(source)).exists()]
    assert shipped and not missing, f"not installed: {missing}"
    for module in source.rglob("*.pyx"):
        importlib.import_module(".".join(module.relative_to(CHECKOUT).with_suffix("").parts))


def check_metadata() -> None:
    assert importlib.metadata.version("sparsemap") == sparsemap.__version__
    extras: dict[str, set[str]] = {}
    for line in importlib.metadata.requires("sparsemap"):
        assert not line.startswith("sparsemap"), f"pip could look for this on PyPI: {line}"
        if match := re.fullmatch(r'(.*); extra == "(.*)"', line):
            extras.setdefault(match[2], set()).add(match[1])
    assert extras["torch"] | extras["plot"] <= extras["examples"], "the examples extra must repeat torch and plot"


def run_examples(page: str, with_torch: bool) -> str:
    examples = re.findall(r"```python\n(.*?)```", (CHECKOUT / page).read_text("utf-8"), re.DOTALL)
    # Later examples may use the names of earlier ones.
    count = next((i for i, code in enumerate(examples) if "torch" in code and not with_torch), len(examples))
    names: dict[str, object] = {}
    with contextlib.redirect_stdout(io.StringIO()):
        for code in examples[:count]:
            exec(code, names)
    return f"ran {count} of {len(examples)} examples in {page}"


def main() -> None:
    os.environ["MPLBACKEND"] = "Agg"
    with_torch = "--torch" in sys.argv
    assert with_torch == bool(importlib.util.find_spec("torch")), "pass --torch exactly when torch is installed"
    check_files()
    check_metadata()
    marginals = sparsemap.Matching([[1.0, 0.0], [0.0, 0.0]]).solve().marginals
    np.testing.assert_allclose(marginals, [[0.75, 0.25], [0.25, 0.75]])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # the examples may save pictures
        try:
            for page in ("README.md", "docs/index.md", "docs/plots.md"):
                print(f"{'with' if with_torch else 'without'} torch: {run_examples(page, with_torch)}")
        finally:
            os.chdir(CHECKOUT)  # Windows cannot remove the current folder


if __name__ == "__main__":
    main()
