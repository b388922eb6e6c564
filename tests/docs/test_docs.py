"""Every command and program in the docs runs, page by page, in an empty folder.

A fence with a title is a file. `text` and `console` fences are only shown.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from engine import MODELS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUNNERS = {"sh": ["sh", "-e"], "python": [sys.executable]}
FENCE = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def fences(page):
    return FENCE.findall(page.read_text("utf-8"))


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="the commands are written for a POSIX shell")
@pytest.mark.parametrize("page", [page for page in PAGES if fences(page)], ids=lambda p: p.stem)
def test_the_examples_run(page, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, title, text in fences(page):
        file = tmp_path / (title or "example")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
        if language in RUNNERS and not title:
            ended = subprocess.run(
                [*RUNNERS[language], file],
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            assert ended.returncode == 0, f"{text}\n{ended.stdout}\n{ended.stderr}"
            assert "Warning" not in ended.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text("utf-8"))
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_worked_model_fits_in_twenty_lines():
    assert len(fences(ROOT / "docs/own-model.md")[0][2].splitlines()) <= 20


def test_every_model_is_documented():
    page = (ROOT / "docs/models.md").read_text("utf-8")
    assert [name for name in MODELS if f"| `{name}` |" not in page] == []
