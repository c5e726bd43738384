"""Hooks for MkDocs: the files from the project's root, a complete navigation and a tidy reference."""

import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
FROM_ROOT = {"index.md": "README.md", **{name: name for name in ("CHANGELOG.md", "LICENSE", "CITATION.cff")}}
MODEL_PARTS = "dpfast.families", "dpfast.processes", "dpfast.priors", "dpfast.moves"
SUBCLASSED_BY_USERS = "Custom", "CompiledFamily"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Make the README the home page, and list at the end of the navigation each page that has no place in it."""
    for name, source in FROM_ROOT.items():
        text = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))
    placed = pages_in(config.nav)
    config.nav += [page.src_uri for page in files.documentation_pages() if page.src_uri not in placed]
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Point links that leave docs/ at the site's copy of the file, or keep only their text where it has none."""
    for name, source in FROM_ROOT.items():
        markdown = markdown.replace(f"](../{source}", f"]({name}")
    return re.sub(r"\[([^][]*)\]\((\.\./)+(examples|tests|src|dpfast|asv_bench)/[^)]*\)", r"\1", markdown)


def pages_in(nav: str | list | dict) -> set[str]:
    if isinstance(nav, str):
        return {nav}
    entries = nav.values() if isinstance(nav, dict) else nav
    return {page for entry in entries for page in pages_in(entry)}


class ForUsers(griffe.Extension):
    """Keep the reference to what a user calls, and describe each name once."""

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        """Show a part of a model by its arguments alone, since only dpfast calls its methods."""
        if cls.path.startswith(MODEL_PARTS) and cls.name not in SUBCLASSED_BY_USERS:
            for member in cls.members.values():
                if not member.is_alias and member.name != "__init__":
                    member.docstring = None

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        families = pkg["families"]
        families.exports = [name for name in families.exports if name not in pkg.exports]
