"""The manual's examples run, and what it lists is current."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from fusile import pipeline

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FRAGMENTS = ("architecture.md", "schedules.md")  # their Python does not stand alone


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def generic(text):
    """Without what depends on the file that an example is in, or on a kernel's hash."""
    text = re.sub(r"kernel_[0-9a-f]+", "kernel", text)
    return re.sub(r" *\d+ \||line \d+|[^\s(]*\.py(:\d+)?", "", text)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.name not in FRAGMENTS],
    ids=lambda page: page.name,
)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "kernel_" in done.stdout or page.name not in ("README.md", "guide.md")
    for shown in blocks(page, "text"):
        assert generic(shown) in generic(done.stdout)


def test_the_list_of_operations_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "list_operations.py"))
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["page"](), "run tools/list_operations.py"


@pytest.mark.parametrize("name", ["guide.md", "architecture.md"])
def test_every_stage_is_described(name):
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    assert [stage for stage in (*pipeline.STAGES, *pipeline.EMITTERS) if f"`{stage}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
