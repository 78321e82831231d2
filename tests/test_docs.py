"""Every Python snippet of the manual runs: each page in order, as one script, in an empty folder.

A comment ``<!-- needs: package -->`` above a snippet makes it a script of its own, skipped without that
package, or without the name in ``package:name``. ``<!-- heavy: package -->`` does the same
and moves it to the heavy group.
"""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPET = re.compile(r"(?:<!-- (needs|heavy): (.*?) -->\s*)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def scripts():
    for page in PAGES:
        snippets = SNIPPET.findall(page.read_text(encoding="utf-8"))
        if plain := "\n".join(code for group, _, code in snippets if not group):
            yield pytest.param(plain, "", id=page.stem)
        for group, needs, code in snippets:
            if group:
                marks = [pytest.mark.heavy] if group == "heavy" else []
                yield pytest.param(code, needs, id=f"{page.stem}-{needs}", marks=marks)


@pytest.mark.parametrize(("code", "needs"), list(scripts()))
def test_snippets_run(code, needs, tmp_path):
    for package in needs.split():
        module, _, name = package.partition(":")
        if importlib.util.find_spec(module) is None or (
            name and not hasattr(importlib.import_module(module), name)
        ):
            pytest.skip(f"needs {package}")
    (tmp_path / "snippet.py").write_text(code, encoding="utf-8")
    done = subprocess.run([sys.executable, "snippet.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
