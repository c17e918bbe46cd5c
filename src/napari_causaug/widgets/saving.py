"""Asking where, and in which format, to save a mask."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_causaug.imaging.io import stem
from napari_causaug.imaging.scan import Scan

_FORMATS = {
    "NIfTI (*.nii.gz)": ".nii.gz",
    "3D Slicer (*.seg.nrrd)": ".seg.nrrd",
    "DICOM-SEG (*.dcm)": ".dcm",
    "RTSTRUCT (*.rtstruct.dcm)": ".rtstruct.dcm",
    "PNG (*.png)": ".png",
    "Surfaces (*.stl)": ".stl",
    "Table of sizes (*.csv)": ".csv",
}


def ask_mask_path(parent: QWidget, scan: Scan) -> Path | None:
    """None if the user cancels. For a flat picture, PNG is offered first."""
    kinds = sorted(_FORMATS, key=lambda kind: not (scan.geometry.is_flat and "PNG" in kind))
    dialog = QFileDialog(parent, "Save the mask", filter=";;".join(kinds))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.selectFile(f"{stem(scan.path) if scan.path else 'scan'}-mask")
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # The gate asks, and knows what is there.
    dialog.setDefaultSuffix(_FORMATS[kinds[0]])
    dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(_FORMATS[kind]))
    return Path(dialog.selectedFiles()[0]) if dialog.exec() else None
