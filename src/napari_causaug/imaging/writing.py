"""Writing scans and masks, whatever their format."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from napari_causaug.errors import CausaugError
from napari_causaug.files import atomic, file_name
from napari_causaug.gate import Gate
from napari_causaug.imaging.formats.dicom_files import holds_mask, read_header
from napari_causaug.imaging.formats.stored import StoredImage
from napari_causaug.imaging.io import DICOM_MASKS, FORMATS, STL, Format
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan


def _is_dicom_image(path: Path) -> bool:
    with suppress(CausaugError):
        return (header := read_header(path)) is not None and not holds_mask(header)
    return False


def writable_format(path: Path) -> Format:
    """The format that `path` would be written in. Call it early, to refuse before the work."""
    known = next((each for each in FORMATS if path.name.lower().endswith(each.writes)), None)
    if known is None:
        suffixes = ", ".join(suffix for each in FORMATS for suffix in each.writes)
        raise CausaugError(f"{path} cannot be written: end its name with one of {suffixes}.")
    if path.is_dir():
        raise CausaugError(f"{path} is a folder; name a file.")
    # Any file of a series stands for all the others, so none of them is ever replaced.
    if known is DICOM_MASKS and path.is_file() and _is_dicom_image(path):
        raise CausaugError(f"{path} is a DICOM image; choose another output.")
    return known


def mask_files(path: Path, structures: Iterable[Structure]) -> list[Path]:
    """The files that a mask of these drawn structures becomes: one, but for surfaces."""
    names = [file_name(each.name) for each in structures]
    if writable_format(path) is not STL or len(names) < 2:
        return [path]
    folded = [name.casefold() for name in names]
    return [
        path.with_stem(f"{path.stem}-{name}{f'-{number}' * (folded.count(name.casefold()) > 1)}")
        for number, name in enumerate(names, 1)
    ]


def mask_gate(mask: Mask, inputs: Iterable[Path | None] = (), *, overwrite: bool = False) -> Gate:
    """A prediction that nobody has worked on can be made again, so it replaces no other mask."""
    authors = [mask.provenance.authors.get(each.value) for each in mask.structures]
    untouched = bool(authors) and all(each and not (each.is_ground_truth or each.edited) for each in authors)
    source = mask.geometry.dicom_source
    scans = (mask.scan_path, source.path if source else None)
    return Gate("prediction" if untouched else "mask", (*scans, *inputs), overwrite=overwrite)


def write_mask(mask: Mask, path: str | Path, *, overwrite: bool = False) -> list[Path]:
    """Write `mask` on its own grid, with its structures' names and colours, and return the files.

    The suffix picks the format. `.dcm` is DICOM-SEG and `.rtstruct.dcm` RTSTRUCT, `.csv` the sizes, and
    `.stl` a surface; with several structures, each gets a surface of its own, as `NAME-STRUCTURE.stl`.
    Without `overwrite`, only a mask that the product wrote there, and that nobody has changed, is replaced.
    """
    return write_mask_through(mask_gate(mask, overwrite=overwrite), mask, Path(path))


def write_mask_through(gate: Gate, mask: Mask, path: Path, source: Path | None = None) -> list[Path]:
    """`write_mask` for work that has checked its outputs at `gate` before it started."""
    file_format = writable_format(path)
    drawn = mask.drawn_only().structures if file_format is STL else ()
    paths = mask_files(path, drawn)
    gate.check(*paths, source=source)
    parts = (StoredImage(mask.region(each.value), mask.geometry) for each in drawn)
    for own, stored in zip(paths, parts if len(paths) > 1 else [StoredImage.of(mask)], strict=True):
        with gate.writing(own, source) as draft:
            file_format.load().write(draft, stored)
    return paths


def write_scan(scan: Scan, path: str | Path, gate: Gate | None = None, source: Path | None = None) -> None:
    """Write `scan` on its own grid, through `gate` if its place was checked earlier."""
    writer = writable_format(Path(path)).load()
    with (gate or Gate("scan", [scan.path])).writing(Path(path), source) as draft:
        writer.write(draft, StoredImage.of(scan))


def write_own(path: Path, image: Scan | Mask) -> None:
    """Write a file that the product keeps for itself, such as a project's copy of a scan."""
    with atomic(path) as draft:
        writable_format(path).load().write(draft, StoredImage.of(image))
