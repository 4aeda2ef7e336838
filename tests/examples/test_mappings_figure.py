"""The figure of the mappings leaves none out."""

import re

import mappings_figure

import sparsemap as sm


def test_the_figure_shows_every_mapping(tmp_path):
    mappings = {name for name in sm.mappings.__all__ if not name.endswith("_loss")}
    titles = mappings_figure.MAPPINGS | mappings_figure.RANKS
    assert mappings == {re.split("[,:]", title)[0] for title in titles} - {"softmax"}
    mappings_figure.main(["--output", str(tmp_path / "figure.png")])
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
