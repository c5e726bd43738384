"""Build the kernel against the installed dpfast: python setup.py build_ext --inplace"""

from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

import dpfast

headers = dpfast.get_include()
kernel = Extension("geometric_kernel", ["geometric_kernel.pyx"], include_dirs=[headers, np.get_include()])
# Cython looks for dpfast/_core/*.pxd on sys.path, where an editable install may not be.
packages = [str(Path(headers).parents[1])]
setup(name="geometric", py_modules=["geometric"], ext_modules=cythonize(kernel, include_path=packages))
