"""The manual: its code runs, its links lead somewhere, and its site is complete."""

import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
from matplotlib import pyplot

import dpfast

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SUBMODULES = "families", "priors", "moves", "partitions", "plot", "random", "sklearn"
PUBLIC_MODULES = ["dpfast", *(f"dpfast.{name}" for name in SUBMODULES)]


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
