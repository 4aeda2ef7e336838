"""The snippets in the manual, the tour and the benchmarks all run."""

import re
import runpy
from pathlib import Path

import graph_tour
import graphs
import numpy as np
import peers
import programs
import pytest
from numpy.testing import assert_allclose

import sparsemap as sm
from sparsemap import lpsmap

ROOT = Path(__file__).parents[2]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # some of them save files
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(snippet, names)
    assert any(value is sm or str(getattr(value, "__module__", "")).startswith("sparsemap") for value in names.values())


def test_the_api_page_is_current():
    script = runpy.run_path(ROOT / "docs" / "write_api.py")
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run python docs/write_api.py"


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / (target or page.name)
            assert path.exists(), f"{page.name} links to {target}"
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
