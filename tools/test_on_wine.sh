#!/bin/sh
# Run the tests on Windows' own Python and wheels, under Wine: tools/test_on_wine.sh FOLDER [PYTEST ARGUMENTS]
# The first run fills FOLDER with about 4 GB. It needs micromamba, and Debian's wine, wine64, xvfb and
# binutils-mingw-w64-x86-64. Timings under Wine mean nothing.
set -eu
repository=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$1"
work=$(cd "$1" && pwd)
shift
export WINEPREFIX="$work/prefix" WINEDEBUG=-all LC_ALL=C.UTF-8 KMP_AFFINITY=disabled
export WINEDLLOVERRIDES='ucrtbase,msvcp140,mscms=n,b;winedbg.exe=d;mscoree,mshtml='

from_conda() {
    place=$1
    shift
    micromamba create --quiet --yes --platform win-64 --channel conda-forge --override-channels --prefix "$place" "$@"
}

install_python() {
    from_conda "$work/python" python=3.11
    grep -viE '^(#|ruff|mypy|librt|ast_serialize|import-linter|grimp|types-|scipy-stubs|pexpect|ptyprocess|dcmqi)' \
        "$repository/constraints.txt" >"$work/requirements.txt"
    python3 -m pip install --quiet --no-deps --no-compile --only-binary=:all: --platform win_amd64 \
        --python-version 3.11 --target "$work/site" -r "$work/requirements.txt" pywin32 tomli-w setuptools pip
    # Only its metadata, so that the checkout's own source is what runs.
    python3 -m pip install --quiet --no-deps --target "$work/own" "$repository"
    mv "$work"/own/*.dist-info "$work/site"
    rm -r "$work/own"
    printf "import site; site.addsitedir('Z:%s')\nZ:%s\n" "$work/site" "$repository/src" \
        >"$work/python/Lib/site-packages/causaug.pth"
}

# A library with these exports, each a forward to another's or else a function that returns 0.
library() {
    { echo EXPORTS && cat; } >"$work/exports.def"
    printf '.globl zero\nzero: xorl %%eax, %%eax\nret\n' | x86_64-w64-mingw32-as -o "$work/zero.o"
    x86_64-w64-mingw32-ld --shared -e 0 "$work/zero.o" "$work/exports.def" -o "$system/$1.dll"
}

fill_gaps_of_wine_8() {
    xvfb-run --auto-servernum sh -c 'wineboot --init && wine winecfg -v win10 && wineserver --wait'
    system=$WINEPREFIX/drive_c/windows/system32
    # Rust's random numbers, for pydantic.
    echo ProcessPrng=advapi32.SystemFunction036 | library bcryptprimitives
    # Colour profiles and ICU, for Qt. Windows' own ICU has no version in its names.
    printf '%s=zero\n' OpenColorProfileW CloseColorProfile GetColorProfileFromHandle WcsCreateIccProfile | library mscms
    from_conda "$work/icu" --no-deps icu
    version=$(basename "$work"/icu/Library/bin/icuuc[0-9]*.dll | tr -dc 0-9)
    cp "$work/icu/Library/bin/icuuc$version.dll" "$work/icu/Library/bin/icudt$version.dll" "$system"
    x86_64-w64-mingw32-objdump -p "$work/site/PySide6/Qt6Core.dll" | grep -oiE '\bucnv_\w+' |
        sed "s/.*/&=icuuc$version.&_$version/" | library icuuc
}

if [ ! -e "$work/ready" ]; then
    install_python
    fill_gaps_of_wine_8
    touch "$work/ready"
fi
cd "$repository"
[ -z "${CAUSAUG_DATA:-}" ] || CAUSAUG_DATA="Z:$(realpath "$CAUSAUG_DATA")"
# Into a file, since a background job would hold a pipe open. Python takes only one that Windows has opened.
code=0
xvfb-run --auto-servernum --server-args="-screen 0 1400x900x24" wine cmd /c \
    "Z:$(echo "$work/python/python.exe" | tr / '\\')" -m pytest "$@" "<nul" ">Z:$work/log.txt" "2>&1" \
    </dev/null >/dev/null 2>&1 || code=$?
cat "$work/log.txt"
exit $code
