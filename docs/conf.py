"""Sphinx's settings for the manual. `make docs` builds it."""

from typing import Any

import sparsemap

project = html_title = "sparsemap"
root_doc = "contents"  # The table of contents has a page of its own, so that index.md is plain Markdown.
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
myst_heading_anchors = 3

default_role = "code"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_typehints = "none"  # The docstrings give shapes, which say more than the annotations do.
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = html_css_files = ["style.css"]
html_show_copyright = False
copybutton_exclude = ".gp, .go"

# Users get these from a solve or a graph, and never call their constructors.
RESULTS = (sparsemap.Solution, sparsemap.Distribution, sparsemap.Variables)


def skip_internal(app: Any, what: str, name: str, member: Any, *_: Any) -> bool | None:
    return (member.__doc__ or "").startswith("Internal:") or None


def hide_constructor(app: Any, what: str, name: str, value: Any, *_: Any) -> tuple[str, None] | None:
    return ("", None) if value in RESULTS else None


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", skip_internal)
    app.connect("autodoc-process-signature", hide_constructor)
