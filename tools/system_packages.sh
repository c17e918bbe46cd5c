#!/bin/sh
# Debian packages for the viewer, or for the tests. As root it installs what is missing; otherwise it names it.
set -eu
command -v dpkg-query >/dev/null || exit 0

needed="libgl1-mesa-dri libglx-mesa0 libegl1 libgl1 libglib2.0-0 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4
libxcb-keysyms1 libxcb-shape0 libxcb-xinerama0 libxcb-image0 libxcb-render-util0 libdbus-1-3 libfontconfig1
fonts-dejavu-core"
optional=""
if [ "$1" = tests ]; then
    needed="$needed xvfb xauth"
    optional="slurmctld slurmd slurm-client munge dcm2niix dicom3tools plastimatch chromium"
fi

missing() {
    for name; do
        dpkg-query -W -f '${Status}\n' "$name" "${name}t64" 2>/dev/null | grep -q "ok installed" || printf '%s ' "$name"
    done
}
needed=$(missing $needed)
optional=$(missing $optional)
[ -n "$needed$optional" ] || exit 0

if [ "$(id -u)" = 0 ]; then
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq
    [ -z "$needed" ] || apt-get install -y -qq --no-install-recommends $needed >/dev/null
    [ -z "$optional" ] || apt-get install -y -qq --no-install-recommends $optional >/dev/null ||
        echo "Tests that need these will skip: $optional" >&2
else
    [ -z "$optional" ] || echo "Tests that need these will skip: $optional" >&2
    [ -z "$needed" ] || { echo "Missing packages. Run: sudo apt-get install $needed" >&2; [ "$1" != tests ]; }
fi
