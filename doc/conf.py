"""Sphinx settings."""

from pathlib import Path

import sdsel

project = "sdsel"
release = sdsel.__version__
extensions = [
    "matplotlib.sphinxext.plot_directive",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
default_role = "literal"
html_theme = "furo"
html_title = f"sdsel {release}"
html_show_copyright = False

autodoc_typehints = "none"
numpydoc_show_class_members = False
plot_formats = [("png", 110)]
plot_html_show_formats = plot_html_show_source_link = False
plot_include_source = True
# The examples read files as they would from the root of a clone.
plot_working_directory = str(Path(__file__).parents[1])
