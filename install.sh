#!/bin/sh
# Install or update napari-causaug on Linux or macOS, for this user alone: sh install.sh
set -eu
source=$(cd "$(dirname "$0")" && pwd)
place="$HOME/.local/share/napari-causaug/environment"
PATH="$PATH:$HOME/.local/bin"

command -v uv >/dev/null || curl --location --fail --silent --show-error https://astral.sh/uv/install.sh | sh
uv venv --allow-existing --python 3.11 "$place"
# uv asks the driver which torch fits. That is installed afresh, since the card or its driver may have changed.
export UV_TORCH_BACKEND="${UV_TORCH_BACKEND:-auto}"
cd "$source"
uv pip install --python "$place" --compile-bytecode --constraint constraints.txt \
    --reinstall-package torch --reinstall-package napari-causaug ".[pyside6]"

mkdir -p "$HOME/.local/bin"
ln -sf "$place/bin/causaug" "$HOME/.local/bin/causaug"
if [ "$(uname)" = Darwin ]; then
    mkdir -p "$HOME/Applications"
    printf '#!/bin/sh\nexec "$HOME/.local/bin/causaug" view\n' >"$HOME/Applications/CausAug.command"
    chmod +x "$HOME/Applications/CausAug.command"
else
    tools/system_packages.sh viewer
    mkdir -p "$HOME/.local/share/applications"
    printf '[Desktop Entry]\nType=Application\nName=CausAug\nCategories=Science;\nExec="%s" view %%F\n' \
        "$place/bin/causaug" >"$HOME/.local/share/applications/causaug.desktop"
fi
"$place/bin/causaug" doctor
echo "Done. Start CausAug from your applications."
