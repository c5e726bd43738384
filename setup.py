"""Compile each src/**/NAME.pyx into the module dpfast._core.NAME.

DPFAST_CHECKS=1 turns bounds checks on. No flag here depends on the build machine: the AVX2 kernels
are chosen at run time (src/numerics/dispatch.h).
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    raise SystemExit(
        "dpfast cannot be built for a free-threaded Python, which lacks the stable ABI that its modules use. "
        "Install it in an ordinary build of Python: its chains release the GIL, so they run in parallel there too."
    )

PACKAGE = "dpfast._core"
CHECKS = os.environ.get("DPFAST_CHECKS") == "1"
BUILD = Path("build", "checked" if CHECKS else "release")
OPTIMISE = ["-O1", "-g1"] if CHECKS else ["-O3", "-g0"]
GCC_FLAGS = [*OPTIMISE, "-fno-math-errno", "-fno-trapping-math", "-Wno-unused-const-variable"]
NUMPY_RANDOM = Path(np.__file__).parent / "random" / "lib"

# Declarations are cimported from the package, by our modules and by users' families alike.
HEADERS = sorted(map(str, Path("src").rglob("*.h")))
for declaration in [*HEADERS, *Path("src").rglob("*.pxd")]:
    shutil.copy2(declaration, "dpfast/_core")


def extension(name: str, source: Path) -> Extension:
    is_windows = sys.platform == "win32"
    libraries = [] if is_windows else ["m"]
    if name == "variates":  # the one module that calls NumPy's samplers
        libraries.insert(0, "npyrandom")
    return Extension(
        f"{PACKAGE}.{name}",
        [source.as_posix()],
        depends=HEADERS,
        include_dirs=["src/numerics", np.get_include()],
        library_dirs=[str(NUMPY_RANDOM)],
        libraries=libraries,
        define_macros=[("Py_LIMITED_API", "0x030B0000"), ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=[] if is_windows else GCC_FLAGS,
        py_limited_api=True,
    )


extensions = [extension(source.stem, source) for source in sorted(Path("src").rglob("*.pyx"))]
extensions.append(extension("_cython", Path("_cython.c")))  # the memoryview code that all modules share

setup(
    ext_modules=cythonize(
        extensions,
        build_dir=str(BUILD),
        include_path=["."],
        shared_utility_qualified_name=f"{PACKAGE}._cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKS,
            "initializedcheck": CHECKS,
            "show_performance_hints": False,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={
        "build": {"build_base": str(BUILD)},
        "build_ext": {"parallel": os.cpu_count()},
        "bdist_wheel": {"py_limited_api": "cp311"},
    },
)
