"""`demo` and `view`."""

import os
import sys
from pathlib import Path

from napari_causaug.api.demo import write_demo
from napari_causaug.api.doctor import INSTALL_QT, qt_binding
from napari_causaug.cli.console import note
from napari_causaug.cli.options import Output, Overwrite
from napari_causaug.cli.segmenting import print_summary
from napari_causaug.errors import CausaugError
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.summary import Summary


def _viewer_lacks() -> str:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        return "a display"
    return "" if qt_binding() else INSTALL_QT


def demo(*, no_viewer: bool = False, output: Output = Path("causaug-demo"), overwrite: Overwrite = False) -> None:
    """Segment the real CT that comes with slicerio: in napari, or else into a mask and a picture.

    Args:
        no_viewer: Write the files even if there is a display.
        output: The folder for the files.
    """
    if not (no_viewer or _viewer_lacks()):
        from napari_causaug.widgets.workbench import run_workbench

        run_workbench([SAMPLE_CT], segment=True)
        return
    mask, mask_file, picture = write_demo(output, overwrite=overwrite)
    if not no_viewer:
        note(f"The viewer needs {_viewer_lacks()}, so the result goes into files.")
    print(f"Wrote {mask_file} and {picture}")
    print_summary(Summary.of(mask), mask.notes)


def view(*paths: Path) -> None:
    """Open napari with the panels.

    Args:
        paths: A project, or scans and then their masks.
    """
    for path in paths:
        if not path.exists():
            raise CausaugError(f"{path} does not exist.")
    if lacking := _viewer_lacks():
        raise CausaugError(f"The viewer needs {lacking}.")
    from napari_causaug.widgets.workbench import run_workbench

    run_workbench(paths)
