"""The manual's examples run, and what it names exists."""

import inspect
import json
import os
import re
import runpy
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from manual import blocks, generic, run_examples

import fusile
from fusile import pipeline
from fusile.frontends.daphne.registry import NAMES

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "fusile"
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}
MANUAL = "\n".join(TEXTS.values())


def prose(name):
    return re.sub(r"```.*?```", "", TEXTS[name], flags=re.S)


def with_examples():
    for name in PAGES:
        shell = "".join(blocks(TEXTS[name], "sh"))
        if (
            blocks(TEXTS[name], "python")
            or blocks(TEXTS[name], "daphne")
            or re.search("^fusile", shell, re.M)
        ):
            yield pytest.param(name, marks=[pytest.mark.needs("cc")] * bool(re.search("^cc ", shell, re.M)))


@pytest.mark.parametrize("name", list(with_examples()))
def test_examples_run_and_print_what_the_page_shows(name, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))  # the command's options set variables
    run_examples(TEXTS[name])
    printed = capsys.readouterr().out
    assert "kernel_" in printed or name not in ("README.md", "guide.md")
    for shown in blocks(TEXTS[name], "text"):
        assert generic(shown) in generic(printed)


def unit_rows(x):
    return x / (x * x).sum(axis=1, keepdims=True)


@pytest.mark.parametrize("stage", ["parse", "fuse", "schedule", "llvm", "asm"])
def test_the_excerpts_of_ir_are_current(stage, monkeypatch):
    monkeypatch.setenv("FUSILE_CPU", "avx512")
    assert inspect.getsource(unit_rows) in TEXTS["architecture.md"]
    section = TEXTS["architecture.md"].partition(f"### `{stage}`\n")[2].partition("\n##")[0]
    excerpt = "".join(re.findall(r"^```mlir\n(.*?)^```$", section, re.M | re.S)).splitlines()
    text = fusile.jit(unit_rows).ir(np.ones((1000, 300)), stage=stage)
    remaining = (" ".join(line.split()) for line in text.splitlines())
    assert excerpt
    for shown in excerpt:
        pattern = ".*".join(map(re.escape, shown.strip().split("...")))
        assert any(re.fullmatch(pattern, line) for line in remaining), shown


def test_the_catalog_is_the_examples():
    shown = json.loads(blocks(TEXTS["scripts.md"], "json")[0])
    assert shown == json.loads((ROOT / "examples" / "kernels" / "catalog.json").read_text())[:1]


def test_the_list_of_operations_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "list_operations.py"))
    text, remainder = TEXTS["operations.md"], tool["remainder"]()
    assert text.partition(tool["REMAINDER"])[0] == tool["page"](), "run tools/list_operations.py"
    is_of_another_release = remainder.partition("|")[0] not in text
    assert is_of_another_release or text.endswith(remainder), "run tools/list_operations.py"


def test_the_index_of_rules_is_current():
    def entries(text):  # ctypes has other types in each release of Python
        pairs = ((module, name) for module, names in json.loads(text).items() for name in names)
        return {(module, name) for module, name in pairs if not name.startswith("ctypes.")}

    tool = runpy.run_path(str(ROOT / "tools" / "list_operations.py"))
    assert entries(tool["INDEX"].read_text()) == entries(tool["index"]()), "run tools/list_operations.py"


@pytest.mark.parametrize("name", ["guide.md", "architecture.md"])
def test_every_stage_is_described(name):
    assert [
        stage for stage in (*pipeline.STAGES, *pipeline.EMITTERS) if f"`{stage}`" not in TEXTS[name]
    ] == []


def test_the_guide_has_every_option_and_variable():
    _, *options = inspect.signature(fusile.jit).parameters
    assert [option for option in options if f"| `{option}` |" not in TEXTS["guide.md"]] == []
    code = "".join(path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py"))
    public = set(re.findall(r'"(FUSILE_\w+)"', code)) - {"FUSILE_SCRIPT_MODE", "FUSILE_UNDER_SELF_TEST"}
    assert set(re.findall(r"FUSILE_\w+", TEXTS["guide.md"])) == public


def test_every_built_in_is_described():
    words = set(re.findall(r"\w+", MANUAL))
    assert [name for name in NAMES if name.removeprefix("outer") not in words and name not in words] == []


def test_make_targets_and_extras_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"(?:^|`)make ([a-z-]+)(?=`|$| +[#A-Z])", MANUAL, re.M)) <= set(targets)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r'"\.\[(\w+)\]"', MANUAL)) <= set(extras)


@pytest.mark.parametrize("name", PAGES)
def test_named_files_exist(name):
    """A path may start at any folder of the project."""
    folders = "src", "tests", "tools", "benchmarks", "examples"
    paths = [path.as_posix() for folder in folders for path in ROOT.glob(f"{folder}/**/*")]
    paths += [f"/{folder}" for folder in folders]
    named = re.findall(r"`([\w/]+(?:\.py|/))`", prose(name))
    named += re.findall(rf"\b(?:{'|'.join(folders)})/[\w/]+\.(?:py|daph)", TEXTS[name])
    assert [each for each in named if not any(path.endswith(f"/{each.rstrip('/')}") for path in paths)] == []


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(name))):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target.name), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert {*re.findall(r"\(docs/(\w+\.md)\)", TEXTS["README.md"]), "README.md"} == set(PAGES)
