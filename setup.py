"""Builds the core in csrc."""

import runpy
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

compilers = runpy.run_path("csrc/compilers.py")


def files(pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path("csrc").glob(pattern))


core = Extension(
    "fastgabor._core",
    ["csrc/_core.pyx", *files("loops/*.c")],
    include_dirs=["csrc"],
    depends=files("loops/*.h"),
    extra_compile_args=compilers["FLAGS"],
)
setup(
    ext_modules=cythonize([core], build_dir="build", include_path=["csrc"]),
    cmdclass={"build_ext": compilers["BuildCore"]},
    setup_requires=compilers["build_requirements"](),
)
