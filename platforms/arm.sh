#!/bin/sh
# Sets up a 64-bit ARM Python under QEMU, with a wheel of this checkout, on Debian or Ubuntu.
#
#     PYTHON=.venv/bin/python sh platforms/arm.sh FOLDER
#
# FOLDER/python then runs it. PYTHON must have `build`. The ARM Python comes from conda-forge, for
# which micromamba must be on the path.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
version=$(cat "$checkout/.python-version")
mkdir -p "$1"
folder=$(cd "$1" && pwd)

if ! command -v qemu-aarch64 >/dev/null || ! command -v aarch64-linux-gnu-gcc >/dev/null; then
    apt-get update
    apt-get install --yes --no-install-recommends qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
fi
if [ ! -e "$folder/conda/bin/python$version" ]; then
    micromamba create --quiet --yes --prefix "$folder/conda" --platform linux-aarch64 \
        --channel conda-forge "python=$version.*=*_cp${version%.*}${version#*.}"
fi

# With the limited API the core's name says nothing of the CPU, so this machine's Python can build it.
rm -rf "$folder/dist"
CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
    CFLAGS="-DNDEBUG -I$folder/conda/include/python$version" \
    _PYTHON_HOST_PLATFORM=linux-aarch64 FASTGABOR_LIMITED_API=1 \
    "$PYTHON" -m build --quiet --outdir "$folder/dist" "$checkout"

# pip does not widen a manylinux tag to the older ones.
tags=$(printf -- '--platform=%s_aarch64 ' linux manylinux_2_28 manylinux_2_27 manylinux_2_26 manylinux2014)
wheel=$(echo "$folder"/dist/*.whl)
rm -rf "$folder/site"
"$PYTHON" -m pip install --quiet --target "$folder/site" --python-version "$version" $tags \
    --only-binary=:all: --no-warn-conflicts "${wheel}[dask,detect]" hypothesis pytest scikit-image

# QEMU's default CPU has SVE, which most ARM machines lack. -0 makes the script `sys.executable`,
# so that Python can start children. The safe path keeps the checkout's own package out.
script=$folder/conda/bin/emulated-python
cat >"$script" <<END
#!/bin/sh
export PYTHONPATH="$folder/site" PYTHONSAFEPATH=1
exec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$script" \\
    "$folder/conda/bin/python$version" "\$@"
END
chmod +x "$script"
ln -sf "$script" "$folder/python"
