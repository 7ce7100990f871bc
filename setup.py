"""Lists the dependencies, and builds the core in csrc."""

import hashlib
import os
import runpy
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

compilers = runpy.run_path("csrc/compilers.py")

# Those with a cap are ones whose private parts we use. `make test-newest` tries them past it.
DEPENDENCIES = [
    "filelock>=4.7",
    "imagecodecs>=2027.1.1",
    "lazy-loader>=0.6",
    "llvmlite>=0.50,<0.51",
    "numba>=0.68.1,<0.69",
    "numpy>=2.5",
    "pillow>=13.1,<14",
    "pooch>=1.9",
    "pywavelets>=1.10",
    "rich>=15.0",
    "scikit-learn>=1.10,<1.11",
    "scipy>=1.18",
    "threadpoolctl>=3.8",
    "tifffile>=2027.1.6,<2028",
    "typer>=0.37",
]
PYFFTW = "pyfftw>=0.15.1,<0.16"
# Where pyFFTW has wheels. Elsewhere installing it would fail. Darwin 21 and 22 are macOS 12 and 13.
PYFFTW_WHEELS = [
    "python_version < '3.15'",
    "platform_machine != 'ARM64'",
    "'Darwin Kernel Version 21.' not in platform_version",
    "('Darwin Kernel Version 22.' not in platform_version or platform_machine != 'arm64')",
]
# It has none for free-threaded Python either. No marker can say that, so the list is made here.
is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
if not is_free_threaded:
    DEPENDENCIES.append(f"{PYFFTW}; {' and '.join(PYFFTW_WHEELS)}")

# A wheel that keeps to the limited API serves every later Python too. Installs from source do not
# ask for it: Python would prefer an earlier build's core, which has another name, to the new one.
is_limited = os.environ.get("FASTGABOR_LIMITED_API") == "1" and not is_free_threaded


def files(pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path("csrc").glob(pattern))


# Text is read with any line ends, so that a checkout on Windows has the same digest.
sources = [*files("*.p[xy][dix]"), *files("*.c"), *files("loops/*.h")]
text = "".join(Path(name).read_text(encoding="utf-8") for name in sources)
digest = hashlib.sha256(text.encode()).hexdigest()[:12]

flags = [*compilers["FLAGS"], f"-DFG_SOURCE_DIGEST=0x{digest}"]
options = {}
if is_limited:
    flags.append("-DPy_LIMITED_API=0x030E0000")
    options["bdist_wheel"] = {"py_limited_api": "cp314"}

core = Extension(
    "fastgabor._core",
    ["csrc/_core.pyx", *files("*.c")],
    include_dirs=["csrc"],
    depends=sources,
    extra_compile_args=flags,
    py_limited_api=is_limited,
)
setup(
    install_requires=DEPENDENCIES,
    options=options,
    ext_modules=cythonize([core], build_dir="build", include_path=["csrc"]),
    cmdclass={"build_ext": compilers["BuildCore"]},
    setup_requires=compilers["build_requirements"](),
)
