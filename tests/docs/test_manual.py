"""The snippets in the manual, the tour and the benchmarks all run."""

import re
import subprocess
import sys
from pathlib import Path

import graph_tour
import graphs
import numpy as np
import peers
import programs
import pytest
from numpy.testing import assert_allclose
from support.public_names import public_members, public_names
from support.tiny_encoder import save_tiny_encoder

import sparsemap as sm
from sparsemap import lpsmap

ROOT = Path(__file__).parents[2]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(page, tmp_path, monkeypatch):
    """A comment beside a call of `print` is what it prints."""
    monkeypatch.chdir(tmp_path)  # Some snippets save files.
    text, printed = page.read_text("utf-8"), []
    for name in set(re.findall(r'ENCODER = "(.*)"', text)):
        save_tiny_encoder(name)  # transformers prefers a folder of that name to a download.
    names = {"__name__": __name__, "print": lambda *values: printed.append(" ".join(map(str, values)))}
    for snippet in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        printed.clear()
        exec(snippet, names)
        assert printed == re.findall(r"^print\(.*\)  # (.*)", snippet, re.MULTILINE)
    assert any(value is sm or str(getattr(value, "__module__", "")).startswith("sparsemap") for value in names.values())


def test_the_site_builds_without_warnings_and_has_every_public_name(tmp_path):
    subprocess.run([sys.executable, "-m", "sphinx", "-q", "--fail-on-warning", ROOT / "docs", tmp_path], check=True)
    reference = "".join(page.read_text("utf-8") for page in tmp_path.glob("reference/*.html"))
    anchors = set(re.findall(r' id="(sparsemap\.[\w.]+)"', reference))
    assert set(public_names()) <= anchors
    assert {name.rpartition(".")[2] for name in public_members()} <= {name.rpartition(".")[2] for name in anchors}
    assert "Internal:" not in reference
    assert "Return type" not in reference  # A colon in the first line under Returns is read as the end of a type.


def test_the_links_of_the_readme_lead_somewhere():
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / "README.md").read_text("utf-8")):
        path = ROOT / (target or "README.md")
        assert path.exists()
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_tour(capsys):
    graph_tour.main()
    assert "these factors conflict" in capsys.readouterr().out


def test_the_benchmarks_give_clarabel_the_same_problems(rng):
    arcs, tags, transitions = (rng.normal(size=shape) for shape in ((5, 5), (12, 3), (3, 3)))
    labels, weights = rng.normal(size=graphs.N_LABELS), 0.1 * rng.normal(size=len(graphs.LEFT))
    arcs[:, 0] += 2
    tags[:, 0] += 1
    for program, expected in (
        (programs.matching(tags), sm.Matching(tags).solve().marginals),
        (programs.tree_with_budget(arcs, 2), graphs.tree_script(lpsmap, arcs, 2)),
        (programs.all_pairs(labels, weights), graphs.pairs_script(lpsmap, labels, weights)),
        (
            programs.sequence_with_budget(tags, transitions, graphs.PER_TAG),
            graphs.batched(lambda u: [sm.Sequence(u, transitions), sm.Budget(u, graphs.PER_TAG, dim=0)])(tags[None])[0],
        ),
    ):
        assert_allclose(peers.clarabel_time([program], rounds=1).result[0], np.asarray(expected), atol=2e-3)
