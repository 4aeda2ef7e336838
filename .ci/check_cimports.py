"""Checks that cimports in the compiled core go one way. import-linter does the same for Python."""

import graphlib
import re
import sys
from pathlib import Path

CORE = Path(__file__).resolve().parent.parent / "sparsemap" / "_ext"
MOST_MODULES = 25  # each adds to the time of a build and of an import

# What each layer may cimport, besides itself.
BELOW_ENGINES = {"base", "oracle", "linalg", "model"}
ALLOWED = {
    "base": set(),
    "oracle": {"base"},
    "projector": {"oracle"},
    "linalg": {"base"},
    "model": {"base", "oracle", "linalg"},
    "active_set": BELOW_ENGINES,
    "newton": BELOW_ENGINES,
    "structures": BELOW_ENGINES | {"active_set"},
    "decomposition": BELOW_ENGINES | {"active_set"},
    "driver": BELOW_ENGINES | {"active_set", "newton", "decomposition"},
    "mappings": {"base", "linalg"},
}


def find_faults(core: Path) -> list[str]:
    faults, needs = [], {}
    for path in sorted(path for pattern in ("*.pyx", "*.pxd", "*.pxi") for path in core.rglob(pattern)):
        name, text = path.relative_to(core), path.read_text("utf-8")
        module = ".".join(name.with_suffix("").parts)
        layer, targets = module.split(".")[0], re.findall(r"^\s*(?:from|c?import) (sparsemap[\w.]*)", text, re.M)
        if layer not in ALLOWED:
            faults.append(f"{name} is in no known layer")
            continue
        if path.suffix == ".pxi" and targets:
            faults.append(f"{name} must leave its cimports to the module that includes it")
        if re.search(r'^include "\.\.|^\s*from \.', text, re.M):
            faults.append(f"{name} may include only files under its own folder, and must cimport by full names")
        for target in (target.removeprefix("sparsemap._ext.") for target in targets):
            needs.setdefault(module, set()).add(target)
            if target.split(".")[0] not in ALLOWED[layer] | {layer}:
                faults.append(f"{name} must not depend on {target}")
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        faults.append(f"cimports run in a circle: {' <- '.join(error.args[1])}")
    if (count := len(list(core.rglob("*.pyx")))) > MOST_MODULES:
        faults.append(f"there are {count} extension modules, and the limit is {MOST_MODULES}")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(CORE)) or None)
