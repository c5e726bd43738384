"""Run the manual's code, and put what it prints and draws into the pages.

A `text` block that follows a `python` block receives its output. A picture that the code saves replaces the one of
that name in images/, if the page shows it. Usage: python docs/refresh.py [page ...]
"""

import io
import re
import shutil
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(
    r'^```python(?! title="not run").*\n(?P<code>[\s\S]*?)^```\n(?:\n```text\n(?P<output>[\s\S]*?)^```\n)?',
    re.MULTILINE,
)
STYLE = {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "savefig.dpi": 100}


def run(page: Path) -> tuple[str, dict[str, Any]]:
    """Run a page's Python blocks in order. Return its text with their fresh output, and the names that they made."""
    text, module = page.read_text("utf-8"), ModuleType("manual")

    def with_output(block: re.Match[str]) -> str:
        padding = "\n" * text.count("\n", 0, block.start("code"))  # so that a traceback gives the page's line numbers
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(padding + block["code"], page, "exec"), vars(module))
        if block["output"] is None:
            return block[0]
        lines = [line.rstrip() for line in printed.getvalue().splitlines()]
        return "\n".join([text[block.start() : block.start("output") - 1], *lines, "```\n"])

    sys.modules["manual"] = module  # dataclasses look their module up
    return BLOCK.sub(with_output, text), vars(module)


def shown_pictures(page: Path) -> list[str]:
    return re.findall(r"images/([\w-]+\.png)\)", page.read_text("utf-8"))


def refresh(page: Path) -> None:
    with TemporaryDirectory() as folder, chdir(folder), pyplot.rc_context(STYLE):
        page.write_text(run(page)[0], "utf-8")
        for name in shown_pictures(page):
            if Path(name).exists():
                shutil.copy(name, DOCS / "images")
    pyplot.close("all")


if __name__ == "__main__":
    pyplot.switch_backend("agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        if "```text" in page.read_text("utf-8"):
            refresh(page)
