"""Builds an oracle outside sparsemap: `python setup.py build_ext --inplace`."""

from Cython.Build import cythonize
from setuptools import Extension, setup

import sparsemap

include = [sparsemap.get_include()]
setup(ext_modules=cythonize(Extension("window", ["window.pyx"], include_dirs=include), include_path=include))
