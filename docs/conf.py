"""The site: the Markdown pages, a page for each public name, and the gallery. See `make docs`."""

import os
import re
from pathlib import Path

from sphinx_gallery.sorting import ExplicitOrder

import fastgabor

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent

# The pages that stand in for files outside this folder.
STAND_INS = {"index": ROOT / "README.md", "changelog": ROOT / "CHANGELOG.md"}

# The heading over each package's public names.
HEADINGS = {
    "filtering": "Filtering",
    "patterns": "Patterns",
    "matching": "Patterns",
    "features": "Extractors",
    "batch": "Extractors",
    "images": "Images",
    "faces": "Faces",
    "recognition": "Recognisers",
    "learning": "Learning",
    "evaluation": "Evaluation",
    "_runtime": "Errors",
}

project = "fastgabor"
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
default_role = "py:obj"
myst_heading_anchors = 4
smartquotes = False  # They would turn --option into a dash, and curl the quotes of "auto".

autodoc_typehints = "none"  # The docstrings give the types, with shapes.
autodoc_preserve_defaults = True
autodoc_member_order = "groupwise"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

SCRIPTS = {path.name: path.read_text() for path in sorted(ROOT.glob("examples/*.py"))}
RUNNABLE = [name for name, code in SCRIPTS.items() if "sys.argv" not in code]
PICTURES = [name for name, code in SCRIPTS.items() if "matplotlib" in code]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": "|".join(re.escape(os.sep + name) for name in RUNNABLE),
    "within_subsection_order": ExplicitOrder([*PICTURES, "*"]),
    "download_all_examples": False,
    "notebook_extensions": [],
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_sidebars = {"**": ["menu"]}
html_show_copyright = False
html_show_sourcelink = False
html_theme_options = {"navbar_center": [], "show_toc_level": 2}


def write_reference(app, config):
    """List the public names, for autosummary to give each a page."""
    groups = {heading: [] for heading in HEADINGS.values()}
    for name in fastgabor.__all__:
        groups[HEADINGS[getattr(fastgabor, name).__module__.split(".")[1]]].append(name)
    text = "Reference\n=========\n\n:doc:`/api` has the rules that these share.\n\n"
    text += ".. currentmodule:: fastgabor\n"
    for heading, names in groups.items():
        text += f"\n{heading}\n{'-' * len(heading)}\n\n"
        text += ".. autosummary::\n   :toctree:\n   :nosignatures:\n   :template: name.rst\n\n"
        text += "".join(f"   {name}\n" for name in names)
    (DOCS / "reference").mkdir(exist_ok=True)
    (DOCS / "reference/index.rst").write_text(text)


def place_in_site(file):
    """Where a file of the repository is in the site, as seen from this folder."""
    places = {path: f"{page}.md" for page, path in STAND_INS.items()}
    places[ROOT / "examples"] = "gallery/index.rst"
    places |= {path: f"gallery/{path.stem}.rst" for path in ROOT.glob("examples/*.py")}
    return places.get(file) or Path(os.path.relpath(file, DOCS)).as_posix()


def menu(readme):
    """The pages in the README's table, and the two that only the site has."""
    rows = re.findall(r"^\| \[(.+?)\]\((.+?)\) \|", readme, re.MULTILINE)
    pages = "".join(f"{title} <{file}>\n" for title, file in rows)
    return f"\n```{{toctree}}\n:hidden:\n\ngallery/index\nreference/index\n{pages}```\n"


def read_page(app, page, source):
    """Give Sphinx a Markdown page, with its links to the repository's files led into the site."""
    file = STAND_INS.get(page, DOCS / f"{page}.md")
    if file.exists():
        app.env.note_dependency(file)
        source[0] = re.sub(
            r"(?<=\]\()[\w./-]+(?=[#)])",
            lambda link: place_in_site((file.parent / link[0]).resolve()),
            file.read_text(encoding="utf-8"),
        )
    if page == "index":
        source[0] += menu(source[0])


def skip_foreign_member(app, what, name, member, skip, options):
    """Leave out what a class inherits from other libraries, and fields: its docstring has those."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    ours = (getattr(function, "__module__", None) or "").startswith("fastgabor")
    return None if ours else True


def setup(app):
    app.connect("config-inited", write_reference)
    app.connect("source-read", read_page)
    app.connect("autodoc-skip-member", skip_foreign_member)
