"""Finds a compiler for the core: the system's GCC or Clang, or else a Clang from PyPI."""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

#: Zig's wheel holds a whole Clang, with a linker and each system's C headers.
ZIG = "ziglang>=0.17,<0.18"
FLAGS = ["-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-wrapv", "-g0"]

# It needs the C library's headers, and the vector extensions of GCC 9 or of Clang.
_PROBE = """
#include <math.h>
typedef float floats __attribute__((vector_size(16)));
typedef int integers __attribute__((vector_size(16)));
int main(void) { return __builtin_convertvector((floats){0}, integers)[0]; }
"""

_COMPILER_REMEDY = """\
fastgabor's core could not be compiled{by}.
Install GCC 9 or later, or Clang, and name it in CC if it is not the default:
    Debian, Ubuntu:  apt install gcc libc6-dev
    Fedora:          dnf install gcc
    macOS:           xcode-select --install
Where there is none, pip brings one from PyPI by itself. With --no-build-isolation, run first:
    pip install "{zig}"
"""
_HEADERS_REMEDY = """\
fastgabor's core cannot be compiled, as this Python has no Python.h in {folder}.
Install its headers:
    Debian, Ubuntu:  apt install python{version}-dev
    Fedora:          dnf install python{version}-devel
"""


@cache
def has_compiler() -> bool:
    """Whether the compiler that setuptools would call can build the core. MSVC cannot."""
    command = os.environ.get("CC") or sysconfig.get_config_var("CC")
    if sys.platform == "win32" or not command:
        return False
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text(_PROBE)
        try:
            probe = [*shlex.split(command), "probe.c"]
            return subprocess.run(probe, cwd=folder, capture_output=True).returncode == 0
        except OSError:
            return False


def build_requirements() -> list[str]:
    """What pip must install before it builds."""
    return [] if has_compiler() else [ZIG]


def _zig_options(extension: Extension) -> list[str]:
    """What Zig needs in order to make an extension for this Python."""
    # By default Zig builds for the CPU at hand, but the result may be copied to another.
    options = ["-shared", "-fPIC", "-mcpu=baseline", "-DNDEBUG", "-s"]
    if sys.platform == "darwin":
        return [*options, "-undefined", "dynamic_lookup"]
    if sys.platform == "win32":
        machine = "aarch64" if sysconfig.get_platform() == "win-arm64" else "x86_64"
        version = sysconfig.get_config_var("py_version_nodot")
        if extension.py_limited_api:
            version = "3"
        elif sysconfig.get_config_var("Py_GIL_DISABLED"):
            version += "t"
            options.append("-DPy_GIL_DISABLED=1")  # On Windows, no header says so.
        library = Path(sys.base_prefix, "libs", f"python{version}.lib")
        return [*options, f"--target={machine}-windows-gnu", "-DMS_WIN64=", str(library)]
    return options


class BuildCore(build_ext):
    """Compiles the core, or says why it cannot and what to install."""

    def build_extension(self, extension: Extension) -> None:
        self._check_headers()
        try:
            if has_compiler():
                super().build_extension(extension)
            else:
                self._build_with_zig(extension)
        except (CCompilerError, ExecError, subprocess.CalledProcessError) as error:
            by = f" on {platform.machine()}, for the reason that the compiler gives above"
            raise PlatformError(_COMPILER_REMEDY.format(by=by, zig=ZIG)) from error

    def _check_headers(self) -> None:
        if not any(Path(folder, "Python.h").exists() for folder in self.include_dirs):
            folder = sysconfig.get_path("include")
            version = sysconfig.get_python_version()
            raise PlatformError(_HEADERS_REMEDY.format(folder=folder, version=version))

    def _build_with_zig(self, extension: Extension) -> None:
        if find_spec("ziglang") is None:
            by = ", as no GCC or Clang was found"
            raise PlatformError(_COMPILER_REMEDY.format(by=by, zig=ZIG))
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        includes = [f"-I{folder}" for folder in (*extension.include_dirs, *self.include_dirs)]
        # Zig would keep its caches in the home folder, and leave other files beside its output.
        # Caches that the user has named are used, since they spare building Zig's own libraries.
        with tempfile.TemporaryDirectory() as folder:
            built = Path(folder, target.name)
            command = [sys.executable, "-m", "ziglang", "cc", *extension.extra_compile_args]
            caches = {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}
            options = _zig_options(extension)
            subprocess.run(
                [*command, *includes, *extension.sources, *options, "-o", str(built)],
                env=caches | os.environ,
                check=True,
            )
            self.copy_file(str(built), str(target))
