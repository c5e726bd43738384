import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dpfast

PACKAGE = Path(dpfast.__file__).parent


def test_importing_loads_no_library_but_numpy():
    script = "import sys, numpy.random; old = set(sys.modules); import dpfast; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    packages = {name.partition(".")[0] for name in loaded if not name.startswith(("_", "cython_runtime"))}
    assert packages - sys.stdlib_module_names - {"numpy"} == {"dpfast"}


def test_an_unbuilt_tree_says_how_to_build_it(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "dpfast", ignore=shutil.ignore_patterns("*.so", "*.pyd", "__pycache__"))
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-S", "-c", "import dpfast"]  # -S hides any installed copy
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "ImportError" in result.stderr and "pip install -e ." in result.stderr


def test_a_free_threaded_python_is_refused_before_building(tmp_path):
    pytest.importorskip("Cython")
    script = """
import runpy, sys, sysconfig
sysconfig.get_config_vars()["Py_GIL_DISABLED"] = 1
runpy.run_path(sys.argv[1])
"""
    command = [sys.executable, "-c", script, Path(__file__).resolve().parents[1] / "setup.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith("dpfast cannot be built for a free-threaded Python")


def test_types_and_declarations_are_installed():
    core = Path(dpfast.get_include())
    assert (PACKAGE / "py.typed").exists() and (core / "family.pxd").exists() and (core / "vector.h").exists()
    compiled = {path.name.partition(".")[0] for path in core.iterdir() if path.suffix in (".so", ".pyd")}
    assert {path.stem for path in core.glob("*.pyi")} <= compiled
