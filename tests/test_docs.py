"""The manual's examples run as written, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from diffbayes.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture
def in_clone(tmp_path, monkeypatch):
    for name in ("models", "configs"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, in_clone):
    import jax

    before, names = jax.config.jax_enable_x64, {}
    try:
        for block in blocks(page, "python"):
            exec(block, names)
    finally:
        jax.config.update("jax_enable_x64", before)
        plt.close("all")
    assert "db" in names


def test_command_line_examples_run(in_clone):
    for line in "".join(blocks(ROOT / "docs" / "command-line.md", "sh")).splitlines():
        assert main(shlex.split(line)[1:]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
