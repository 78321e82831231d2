"""Sphinx builds the manual, and a reference page for each public name from its docstring."""

project = "lowrank-rl"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["templates"]
exclude_patterns = ["templates"]
myst_heading_anchors = 4
napoleon_use_ivar = True
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
autodoc_member_order = "bysource"
autosummary_ignore_module_all = False
autosummary_imported_members = True
