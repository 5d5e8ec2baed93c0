"""The Python in the documents runs, and prints what its comments say."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch, capsys):
    code = "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```$", (ROOT / page).read_text()))
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    assert promised
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text(code)
    runpy.run_path("page.py")
    assert capsys.readouterr().out.splitlines() == promised
