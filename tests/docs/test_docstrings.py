"""Every public name documents its parameters and its result, and has an example that runs."""

import doctest
import inspect
import re

import pytest
from support.public_names import public_members, public_names

NAMES = public_names()
MEMBERS = public_members()


def section(docstring, title):
    found = re.search(rf"^{title}:\n((?:    .*\n|\n)*)", docstring + "\n", re.MULTILINE)
    return found[1] if found else ""


def parameters_of(value):
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function) or not function.__module__.startswith("sparsemap"):
        return []
    return [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize("name", NAMES | MEMBERS)
def test_parameters_and_results_are_described(name):
    value = (NAMES | MEMBERS)[name]
    docstring = inspect.cleandoc(value.__doc__ or "")
    assert docstring
    described = re.findall(r"^    \**(\w+):", section(docstring, "Args"), re.MULTILINE)
    if name not in ("sparsemap.Solution", "sparsemap.Distribution", "sparsemap.Variables"):  # Users never build these.
        assert described == parameters_of(value)
    if inspect.isfunction(value) and inspect.signature(value).return_annotation not in (None, "None"):
        assert section(docstring, "Returns")


@pytest.mark.parametrize("name", [*NAMES, *(name for name, value in MEMBERS.items() if ">>>" in (value.__doc__ or ""))])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Some examples save files.
    examples = section(inspect.cleandoc((NAMES | MEMBERS)[name].__doc__), "Examples")
    test = doctest.DocTestParser().get_doctest(examples, {}, name, None, 0)
    assert any(example.want for example in test.examples), "an example shows at least one result"
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0
