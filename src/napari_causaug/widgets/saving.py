"""Asking where, and in which format, to save a result."""

from collections.abc import Mapping
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_causaug.imaging.io import stem
from napari_causaug.imaging.scan import Scan

MASK_FORMATS = {
    "NIfTI (*.nii.gz)": ".nii.gz",
    "3D Slicer (*.seg.nrrd)": ".seg.nrrd",
    "DICOM-SEG (*.dcm)": ".dcm",
    "RTSTRUCT (*.rtstruct.dcm)": ".rtstruct.dcm",
    "PNG (*.png)": ".png",
    "Surfaces (*.stl)": ".stl",
    "Table of sizes (*.csv)": ".csv",
}


def ask_path(parent: QWidget, title: str, name: str, kinds: Mapping[str, str]) -> Path | None:
    """None if the user cancels. `kinds` has the suffix for each of Qt's name filters."""
    dialog = QFileDialog(parent, title, filter=";;".join(kinds))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.selectFile(name)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # The gate asks, and knows what is there.
    dialog.setDefaultSuffix(next(iter(kinds.values())))
    dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(kinds[kind]))
    return Path(dialog.selectedFiles()[0]) if dialog.exec() else None


def ask_mask_path(parent: QWidget, scan: Scan) -> Path | None:
    """For a flat picture, PNG is offered first."""
    kinds = dict(sorted(MASK_FORMATS.items(), key=lambda kind: not (scan.geometry.is_flat and "PNG" in kind[0])))
    return ask_path(parent, "Save the mask", f"{stem(scan.path) if scan.path else 'scan'}-mask", kinds)
