#!/bin/sh
# Install as users do, outside the checkout: from a wheel and then from a git URL, with PyQt6. Takes what is committed.
set -eu
repository=$(git rev-parse --show-toplevel)
work=${1:-$(mktemp -d)}
git clone --quiet "$repository" "$work/clone"
python3 -m venv "$work/env"
PATH=$work/env/bin:$PATH
cd "$work"

check() {
    causaug demo --no-viewer -o "demo-$1"
    npe2 validate napari-causaug
    python -c "
import npe2, napari_causaug.inference.model as model
npe2.PluginManager.instance().discover()
print([widget.display_name for widget in npe2.PluginManager.instance().iter_widgets()], model.ready_models())
assert model.ready_models()[0] == 'abdomen'"
}

pip wheel --quiet --no-deps ./clone
pip install --quiet --constraint clone/constraints.txt "$(ls ./*.whl)[pyqt6]" pytest pytest-qt hypothesis
check wheel
pip uninstall --quiet --yes napari-causaug
pip install --quiet "git+file://$repository"
check git
xvfb-run --auto-servernum --server-args="-screen 0 1400x900x24" pytest --quiet clone/tests/widgets
