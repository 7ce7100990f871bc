"""Builds csrc. The extension is optional: without it, fastgabor runs on pyFFTW and Numba."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

core = Extension(
    "fastgabor._core",
    ["csrc/_core.pyx", "csrc/dispatch.c", "csrc/baseline.c", "csrc/avx2.c", "csrc/avx512.c"],
    include_dirs=["csrc"],
    depends=sorted(path.as_posix() for path in Path("csrc").glob("*.h")),
    extra_compile_args=["-O3", "-ffp-contract=fast", "-fno-wrapv", "-g0"],
)
(core,) = cythonize([core], build_dir="build")
core.optional = True  # Set here because cythonize does not carry it over.
setup(ext_modules=[core])
