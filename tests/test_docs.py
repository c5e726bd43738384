"""The manual: its code runs, its links lead somewhere, and its site is complete."""

import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import refresh
from matplotlib import pyplot

import dpfast

ROOT = Path(__file__).parents[1]
PAGES = refresh.PAGES
GUIDES_WITH_CODE = [p for p in PAGES if p.parent.name != "recipes" and refresh.BLOCK.search(p.read_text("utf-8"))]
SUBMODULES = "families", "priors", "moves", "partitions", "plot", "random", "sklearn"
PUBLIC_MODULES = ["dpfast", *(f"dpfast.{name}" for name in SUBMODULES)]


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield tmp_path
    pyplot.close("all")


@pytest.mark.filterwarnings("error::dpfast.ConvergenceWarning")
@pytest.mark.parametrize("page", GUIDES_WITH_CODE, ids=lambda page: page.name)
def test_the_code_runs(page, elsewhere):
    refresh.run(page)


def test_a_page_takes_the_output_of_its_code(tmp_path):
    page = tmp_path / "page.md"
    layout = (
        '```python\nx = 2\n```\n```python title="not run"\nx = 3\n```\n```python\nprint(x)\n```\n\n```text\n{}```\n'
    )
    page.write_text(layout.format("old\noutput\n"))
    assert refresh.run(page)[0] == layout.format("2\n")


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
    listed = re.findall(r"\]\(docs/([\w-]+\.md)\) \|", PAGES[0].read_text("utf-8"))
    assert set(listed) == {page.name for page in refresh.DOCS.glob("*.md")}


def test_the_overview_lists_every_recipe():
    listed = re.findall(r"\]\(recipes/([\w-]+\.md)\)", (refresh.DOCS / "recipes.md").read_text("utf-8"))
    assert set(listed) == {page.name for page in refresh.DOCS.glob("recipes/*.md")}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The manual as `./run docs` builds it. MkDocs is strict, so a warning fails the build."""
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", folder]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return folder


def test_the_navigation_lists_every_page(site):
    navigation = re.search(r"<nav [\s\S]*?</nav>", (site / "index.html").read_text("utf-8"))[0]
    for page in PAGES[1:]:
        assert f'href="{page.relative_to(ROOT / "docs").with_suffix(".html").as_posix()}"' in navigation


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_the_reference_describes_every_public_name(site, module):
    described = set(re.findall(r'<h\d id="([\w.]+)"', (site / "api.html").read_text("utf-8")))
    for name in importlib.import_module(module).__all__:
        at_the_top = getattr(dpfast, name, None) is getattr(sys.modules[module], name)
        assert f"{'dpfast' if at_the_top else module}.{name}" in described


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
