"""The manual: its code runs, its links lead somewhere, and its API page is current."""

import re
import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest
from matplotlib import pyplot

import dpfast

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield tmp_path
    pyplot.close("all")


def blocks(page):
    """Return a page's Python blocks, each padded so that a traceback gives the page's own line numbers."""
    text = page.read_text("utf-8")
    found = re.finditer(r'^```python(?! title="not run").*\n([\s\S]*?)^```', text, re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


@pytest.mark.filterwarnings("error::dpfast.ConvergenceWarning")
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, elsewhere, monkeypatch):
    monkeypatch.setitem(sys.modules, "manual", module := ModuleType("manual"))  # dataclasses look their module up
    for block in blocks(page):
        exec(compile(block, page, "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```[\s\S]*?```|`.*?`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\]\(docs/([\w-]+\.md)\) \|", PAGES[0].read_text("utf-8"))) == {p.name for p in PAGES[1:]}


def test_the_api_page_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert page == (ROOT / "docs" / "api.md").read_text("utf-8"), "run python docs/make_api.py"


def run_example(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    with pyplot.rc_context():
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_the_examples_draw_the_manuals_pictures(elsewhere, monkeypatch):
    for name in "gallery.py", "dirichlet_process.py":
        run_example(name, monkeypatch, elsewhere)
    drawn = {path.name for path in elsewhere.glob("*.png")}
    assert len(drawn) == 5
    assert drawn <= {path.name for path in (ROOT / "docs" / "images").iterdir()}


def test_model_choice_rules_out_too_few_components(monkeypatch, capsys):
    whole = dpfast.log_evidence
    monkeypatch.setattr(dpfast, "log_evidence", lambda *model, effort, rng: whole(*model, effort=effort / 16, rng=rng))
    run_example("model_choice.py", monkeypatch)
    chances = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[1:]]
    assert len(chances) == 7
    assert sum(chances[1:3]) < 0.01 < sum(chances[3:])
