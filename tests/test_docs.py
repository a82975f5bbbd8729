"""The Python in each page of the manual runs, top to bottom, and its links lead somewhere."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists(), target
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    if "nc.training" in code or "import torch" in code:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    exec(compile(code, page.name, "exec"), {"__name__": "docs"})


def test_the_readmes_lines_for_snntorch_are_those_of_the_example():
    (lines,) = re.findall(r"```py\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    example = (ROOT / "examples" / "from_snntorch.py").read_text("utf-8")
    assert textwrap.indent(lines, "    ") in example
