"""The small models that every shared suite runs on. Each module here lists some, in ENUMERABLE and GENERATIVE."""

import importlib
import pkgutil

from cases.kinds import Enumerable, Generative

_modules = [importlib.import_module(f"cases.{module.name}") for module in pkgutil.iter_modules(__path__)]
ENUMERABLE: list[Enumerable] = [case for module in _modules for case in getattr(module, "ENUMERABLE", [])]
GENERATIVE: list[Generative] = [case for module in _modules for case in getattr(module, "GENERATIVE", [])]
