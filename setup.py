"""Builds the core in csrc."""

import hashlib
import runpy
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

compilers = runpy.run_path("csrc/compilers.py")


def files(pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path("csrc").glob(pattern))


# Text is read with any line ends, so that a checkout on Windows has the same digest.
sources = [*files("*.p[xy][dix]"), *files("*.c"), *files("loops/*.h")]
text = "".join(Path(name).read_text(encoding="utf-8") for name in sources)
digest = hashlib.sha256(text.encode()).hexdigest()[:12]

core = Extension(
    "fastgabor._core",
    ["csrc/_core.pyx", *files("*.c")],
    include_dirs=["csrc"],
    depends=sources,
    extra_compile_args=[*compilers["FLAGS"], f"-DFG_SOURCE_DIGEST=0x{digest}"],
)
setup(
    ext_modules=cythonize([core], build_dir="build", include_path=["csrc"]),
    cmdclass={"build_ext": compilers["BuildCore"]},
    setup_requires=compilers["build_requirements"](),
)
