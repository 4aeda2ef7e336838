"""Builds the Cython core. Everything else is declared in pyproject.toml."""

import os
import runpy
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("sparsemap/_ext")
HEADERS = [path.as_posix() for path in sorted(CORE.rglob("*.h"))]
CHECKED = bool(os.environ.get("SPARSEMAP_CHECKED"))  # see .ci/test-copy
GENERATED = Path("build/cy")


class BuildExt(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        # No -march=native (vectors.h picks AVX2 at run time) and no -ffast-math (it breaks -inf).
        if self.compiler.compiler_type != "msvc":
            # Python and conda set -O2 by default. A lower level is the user's choice, and -O3 would override it.
            level = [] if {"-O0", "-O1", "-Og"} & set(os.environ.get("CFLAGS", "").split()) else ["-O3"]
            for extension in self.extensions:
                extension.extra_compile_args += [
                    *level,
                    "-g0",
                    "-fno-wrapv",
                    "-fno-math-errno",
                    "-fno-trapping-math",
                    "-Wno-psabi",
                ]
        if CHECKED:
            self.compiler.define_macro("SPARSEMAP_CHECKED")
        super().build_extensions()


def declare_constants(table: Path) -> None:
    """Write a .pxd that makes each number of a Python table a C literal, so that both languages read one table."""
    numbers = {name: value for name, value in runpy.run_path(str(table)).items() if name.isupper()}
    lines = [f'    {"int" if isinstance(x, int) else "double"} {name} "({x!r})"\n' for name, x in numbers.items()]
    text, target = "".join(["cdef extern from *:\n", *lines]), GENERATED / table.with_suffix(".pxd")
    if target.exists() and not set(target.read_text().splitlines()) <= set(text.splitlines()):
        # A number has changed, and Cython does not count this file among a module's dependencies.
        for generated in GENERATED.rglob("*.c"):
            generated.unlink()
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text)


declare_constants(CORE / "base" / "tolerances.py")
declare_constants(CORE / "base" / "tuning.py")
setup(
    cmdclass={"build_ext": BuildExt},
    ext_modules=cythonize(
        [
            Extension(".".join(source.with_suffix("").parts), [source.as_posix()], include_dirs=["."], depends=HEADERS)
            for source in sorted(CORE.rglob("*.pyx"))
        ],
        build_dir=str(GENERATED),
        include_path=[".", str(GENERATED)],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
)
