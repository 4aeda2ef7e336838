"""The check of the core's layers finds each kind of fault."""

import runpy
from pathlib import Path

import pytest

find_faults = runpy.run_path(Path(__file__).parents[2] / ".ci" / "check_cimports.py")["find_faults"]


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"newton/a.pyx": "from sparsemap._ext.structures.trees cimport x"}, "must not depend on structures.trees"),
        ({"mappings/a.pyx": "def f():\n    import sparsemap.graph"}, "must not depend on sparsemap.graph"),
        (
            {
                "base/a.pxd": "from sparsemap._ext.base.b cimport x",
                "base/b.pyx": "from sparsemap._ext.base.a cimport y",
            },
            "circle",
        ),
        ({"model/a.pyx": 'include "../driver/b.pxi"'}, "own folder"),
        ({"other/a.pyx": ""}, "no known layer"),
        ({f"base/m{i}.pyx": "" for i in range(26)}, "26 extension modules"),
    ],
)
def test_a_fault_is_found(tmp_path, files, fault):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (found,) = find_faults(tmp_path)
    assert fault in found
