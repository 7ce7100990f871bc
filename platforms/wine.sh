#!/bin/sh
# Sets up a Windows CPython under Wine on Debian, and installs this checkout in it with pip.
#
#     sh platforms/wine.sh FOLDER
#     FOLDER/python -m pytest
#
# Run it from the checkout. It needs micromamba, and root if apt must install Wine.
# A later run does only the steps whose inputs have changed.
set -eu

version=$(cat .python-version)
mkdir -p "$1"
folder=$(realpath "$1")

wine=/usr/lib/wine/wine64
export WINEPREFIX="$folder/prefix" WINEDEBUG=-all
# Wine must not offer to install .NET or a browser, or add to the desktop's menus.
export WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe="

install_wine() {
    apt-get update
    apt-get install --yes --no-install-recommends wine wine64 gcc-mingw-w64-x86-64-win32
}

install_python() {
    rm -rf "$folder/py" "$folder/package.done"
    micromamba create --quiet --yes --prefix "$folder/py" --platform win-64 \
        --override-channels --channel conda-forge "python=$version" pip
}

# Wine 8 lacks a few things that every Windows 10 has.
fill_gaps_in_wine() {
    # `platform` and `shutil` can do without these, and would crash on calling them.
    rm "$folder/py/DLLs/_wmi.pyd"
    sed -i 's/hasattr(_winapi, .CopyFile2.)/False/' "$folder/py/Lib/shutil.py" \
        "$folder/py/Lib/pathlib/_os.py"
    # Wine claims to make a symbolic link, and makes none. Windows refuses most of its users.
    echo 'import wine_links' >"$folder/py/Lib/site-packages/wine.pth"
    cat >"$folder/py/Lib/site-packages/wine_links.py" <<'END'
import os

def symlink(*arguments, **options):
    raise OSError(None, "A required privilege is not held by the client", None, 1314)

os.symlink = symlink
END
    # Wine may refuse the byte by which a thread wakes asyncio's loop, and Zarr would then hang.
    sed -i 's/self._selector.select(timeout)/self._selector.select(0.05 if timeout is None else min(timeout, 0.05))/' \
        "$folder/py/Lib/asyncio/base_events.py"
    # Wheels that were written in Rust take their random numbers from this library.
    x86_64-w64-mingw32-gcc -shared -x c - -o "$folder/py/bcryptprimitives.dll" -ladvapi32 <<'END'
char SystemFunction036(void *buffer, unsigned count);
int ProcessPrng(void *buffer, unsigned long long count) { return SystemFunction036(buffer, count); }
END
}

# wine_zig.c says why Zig needs this.
adapt_wine_to_zig() {
    library=$WINEPREFIX/drive_c/windows/system32/version.dll
    rm "$library"
    x86_64-w64-mingw32-gcc -shared platforms/wine_zig.c platforms/wine_zig.def -o "$library" -lntdll
    "$wine" reg add 'HKCU\Software\Wine\DllOverrides' /f /v version /d builtin
    "$wine" reg add 'HKCU\Software\Wine\AppDefaults\zig.exe\DllOverrides' /f /v version /d native
}

write_launcher() {
    cat >"$folder/python.new" <<END
#!/bin/bash
export WINEPREFIX="$WINEPREFIX" WINEDEBUG=-all LC_ALL=C.UTF-8
export WINEPATH="Z:$folder/py;Z:$folder/py/Library/bin;Z:$folder/py/Scripts"
# Microsoft's C library, which came with Python, takes the place of Wine's.
export WINEDLLOVERRIDES="$WINEDLLOVERRIDES;ucrtbase=n,b"
# Asking the driver of drives about each file would make opening it three times as slow.
export WINEDLLOVERRIDES="\$WINEDLLOVERRIDES;mountmgr.sys="
# The installed package is the one to import, even from inside the checkout.
export PYTHONSAFEPATH=1
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
# Python cannot start under Wine with a Linux file for its output, but it can with a pipe.
if [ -f /dev/stdout ]; then exec > >(cat); fi
if [ -f /dev/stderr ]; then exec 2> >(cat >&2); fi
exec $wine "$folder/py/python.exe" "\$@"
END
    chmod +x "$folder/python.new"
    mv "$folder/python.new" "$folder/python"
}

# pip builds in a copy, so that it leaves nothing in the checkout and finds nothing of Linux's.
copy_sources() {
    rm -rf "$folder/source"
    mkdir "$folder/source"
    tar --create --exclude=__pycache__ --exclude='*.so' \
        csrc fastgabor LICENSE pyproject.toml README.md setup.py |
        tar --extract --directory="$folder/source"
}

# What pip's work depends on. The tools' settings, at the end of pyproject.toml, are left out.
build_inputs() {
    find csrc -name __pycache__ -prune -o -type f -print | sort | xargs cat setup.py
    sed '/^\[tool\./,$d' pyproject.toml
}

# Whether the step $1 last ended well with the inputs $2.
is_done() {
    [ -f "$folder/$1.done" ] && [ "$(cat "$folder/$1.done")" = "$2" ]
}

if [ ! -x "$wine" ] || ! command -v x86_64-w64-mingw32-gcc >/dev/null; then
    install_wine
fi
write_launcher

if ! is_done python "$version"; then
    install_python
    fill_gaps_in_wine
    # Wine 8 would otherwise say that it is Windows 7.
    "$wine" winecfg -v win10
    adapt_wine_to_zig
    echo "$version" >"$folder/python.done"
fi

copy_sources
# Wine is slow to start each of the compiler's hundreds of processes. So pip runs again only if the
# core or the requirements have changed, and otherwise the Python files are copied into place.
build=$(build_inputs | sha256sum)
if is_done package "$build"; then
    installed=$folder/py/Lib/site-packages/fastgabor
    find "$installed" -name '*.py' -delete
    cp -Rp "$folder/source/fastgabor/." "$installed"
else
    echo "Installing fastgabor under Wine. This takes ten minutes or more."
    rm -f "$folder/package.done"
    (cd "$folder/source" && "$folder/python" -m pip install --quiet --no-compile ".[dev]")
    echo "$build" >"$folder/package.done"
fi

"$folder/python" -c '
import sys
from fastgabor._runtime import native
print("Python", sys.version, "runs the core with", ", ".join(native.VARIANTS))'
