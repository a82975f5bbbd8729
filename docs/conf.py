"""Sphinx's settings for `make docs`."""

import neurocomp

project, release = "neurocomp", neurocomp.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
html_theme, html_show_copyright = "furo", False
default_role = "literal"  # Docstrings put code between single backticks.
myst_heading_anchors = 3
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "inherited-members": "Module, BaseException, Warning, tuple, BaseModel",
}
autodoc_member_order = "groupwise"
maximum_signature_line_length = 100
