"""Write api.md, beside this file, from the public docstrings.

Usage: python docs/make_api.py
"""

import importlib
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from dpfast._mcmc.trace import Trace
from dpfast._results import clustering, imputation, interval, loo
from dpfast._results.diagnostics import Diagnostics

MODULES = "", ".families", ".priors", ".moves", ".partitions", ".plot", ".random", ".sklearn"
RESULTS = clustering.Clustering, interval.Interval, imputation.Imputation, loo.LeaveOneOut, Diagnostics, Trace
INTERNAL = "Costs", "Family", "Model", "Move", "Prior", "given", "hyper_rows"  # for those who extend dpfast


def markdown(docstring: str) -> str:
    """Turn a NumPy-style docstring's sections into bold titles, and their entries into lists."""
    text, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring.replace("``", "`"), flags=re.MULTILINE)
    parts = [text.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries = re.findall(r"^(\S.*)\n?((?:^ .*\n?)*)", body, re.MULTILINE)
        items = [f"- `{head.replace('`', '')}`: {' '.join(rest.split())}".rstrip(": ") for head, rest in entries]
        as_written = {"Notes": body.strip(), "References": body.strip(), "Examples": f"```pycon\n{body.strip()}\n```"}
        parts += [f"**{title}**", as_written.get(title, "\n".join(items))]
    return "\n\n".join(parts)


def signature(function: Any) -> str:
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([p for p in parameters if p.name != "self"]))


def members(cls: type) -> Iterator[str]:
    """Yield the documented methods and properties that a class has from dpfast."""
    found = {
        name: member for base in cls.__mro__[::-1] if "dpfast" in base.__module__ for name, member in vars(base).items()
    }
    for name, member in found.items():
        is_property = isinstance(member, property | cached_property)
        if (
            not name.startswith("_")
            and (is_property or inspect.isfunction(member))
            and member.__doc__
            and name not in INTERNAL
        ):
            yield f"#### `{cls.__name__}.{name}{'' if is_property else signature(member)}`"
            yield markdown(inspect.cleandoc(member.__doc__))


def entry(name: str, value: Any) -> Iterator[str]:
    """Document a function or a class. Models are shown by their arguments, and results by their members."""
    is_class, home = inspect.isclass(value), value.__module__
    is_model = is_class and re.search(r"\.(families\._(?!custom|compiled)|priors|processes|moves)", home)
    is_called = not is_class or is_model or name in ("Chain", "DirichletProcessMixture")
    yield f"### {name}"
    if is_called:
        yield f"`{name}{signature(value)}`"
    yield markdown(inspect.cleandoc(value.__doc__))
    if is_class and not is_model and name != "CompiledFamily":
        yield from members(value)


def page() -> str:
    parts, seen = ["# API", "`python docs/make_api.py` writes this page from the docstrings."], set(INTERNAL)
    for module in (importlib.import_module(f"dpfast{suffix}") for suffix in MODULES):
        parts += [f"## {module.__name__}", markdown(inspect.getdoc(module))]
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            value = getattr(module, name)
            if callable(value) and not {name, value} & seen:
                seen.add(value)
                parts += entry(name, value)
    parts += ["## What methods return", *(part for cls in RESULTS for part in entry(cls.__name__, cls))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
