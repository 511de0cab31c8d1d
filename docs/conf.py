"""Sphinx's settings for `make docs`. The pages are plain Markdown, so the navigation is derived from index.md."""

import re
from importlib.metadata import version as installed_version

project = "sweeplab"
release = installed_version(project)
extensions = ["myst_parser"]
myst_heading_anchors = 3
smartquotes = False  # it would turn the dashes of options into one long dash
html_theme = "furo"
html_title = f"sweeplab {release}"
html_show_copyright = False
html_copy_source = False


def add_navigation(app, page, source):
    """Make a group in the sidebar for each section of index.md, with the pages that its list items link to."""
    if page == "index":
        for heading, section in re.findall(r"^## (.+)\n([^#]*)", source[0], re.M):
            pages = "\n".join(re.findall(r"^(?:-|\d\.) \[.+?\]\((.+?)\.md\)", section, re.M))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {heading}\n{pages}\n```\n"


def setup(app):
    app.connect("source-read", add_navigation)
