"""Each picture of the page is drawn from the recipe above it, which runs alone."""

import combinatorial_figures


def test_every_picture_is_drawn(tmp_path):
    combinatorial_figures.main(["--output", str(tmp_path)])
    drawn = sorted(tmp_path.iterdir())
    assert len(drawn) == combinatorial_figures.PAGE.read_text("utf-8").count("\n![")
    assert [path.name for path in drawn] == sorted(
        path.name for path in combinatorial_figures.PAGE.parent.glob("comb*.png")
    )
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in drawn)
