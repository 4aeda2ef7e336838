"""Builds the Cython core. Everything else is declared in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from Cython.Build.Dependencies import create_dependency_tree
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CONTRACTS = sorted(Path("sparsemap/_ext").glob("*.pxd"))
HEADERS = [path.as_posix() for path in sorted(Path("sparsemap/_ext").glob("*.h"))]
CHECKED = bool(os.environ.get("SPARSEMAP_CHECKED"))  # see .ci/test-copy
GENERATED = Path("build/cy")


class BuildExt(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        # No -march=native (lanes.h picks AVX2 at run time) and no -ffast-math (it breaks -inf).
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


# Cython does not see that a module depends on its own .pxd when the two live in different folders.
for contract in CONTRACTS:
    generated = GENERATED / "_ext" / f"{contract.stem}.c"
    if generated.exists() and generated.stat().st_mtime < create_dependency_tree().newest_dependency(str(contract))[0]:
        generated.unlink()

setup(
    cmdclass={"build_ext": BuildExt},
    ext_modules=cythonize(
        [
            Extension(f"sparsemap._ext.{source.stem}", [source.as_posix()], include_dirs=["."], depends=HEADERS)
            for source in sorted(Path("_ext").glob("*.pyx"))
        ],
        build_dir=str(GENERATED),
        include_path=["."],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
)
