"""A zip of DICOM files, unpacked into a scratch folder for as long as it is read."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_causaug.errors import CausaugError, Progress
from napari_causaug.files import is_hidden
from napari_causaug.imaging.formats.dicom_files import START_BYTES, SUFFIXES, starts_like_dicom
from napari_causaug.imaging.formats.stored import DEFLATE_MAX_RATIO, MAX_FILES

MAX_UNPACKED_BYTES = 16 * 2**30


def lacks_dicom(path: Path) -> bool:
    """False for a zip that cannot be looked into: reading it will say why."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                if member.filename.lower().endswith(SUFFIXES) or starts_like_dicom(stream.read(START_BYTES)):
                    return False
        return True
    return False


@contextmanager
def unpacked(path: Path, progress: Progress) -> Iterator[Path]:
    """Members are numbered, not named, so none can land outside the folder."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory(prefix="causaug-") as scratch:
        members = [
            each
            for each in archive.infolist()
            if not each.is_dir() and not any(is_hidden(Path(part)) for part in each.filename.split("/") if part != "..")
        ]
        size = sum(each.file_size for each in members)
        if size > MAX_UNPACKED_BYTES or len(members) > MAX_FILES:
            raise CausaugError(
                f"{path} claims over {MAX_UNPACKED_BYTES >> 30} GB or {MAX_FILES:,} files; unpack it, and open one "
                "study."
            )
        if max(size / DEFLATE_MAX_RATIO, sum(each.compress_size for each in members)) > path.stat().st_size:
            raise CausaugError(f"{path} claims more than it can hold; copy or export it again.")
        if any(each.flag_bits & 1 for each in members):
            raise CausaugError(f"{path} needs a password; unpack it first.")
        if size > shutil.disk_usage(scratch).free:
            raise CausaugError(
                f"{path} needs {size / 2**30:.1f} GB to unpack, more than the temporary folder has free."
            )
        folder = Path(scratch, path.name)
        folder.mkdir()
        for number, member in enumerate(members):
            progress(0, f"Unpacking file {number + 1} of {len(members)}")
            with archive.open(member) as source:
                if starts_like_dicom(start := source.read(START_BYTES)):
                    with (folder / f"{number:06}").open("wb") as target:
                        target.write(start)
                        shutil.copyfileobj(source, target)
        try:
            yield folder
        except CausaugError as error:
            error.args = (str(error).replace(str(folder), str(path)),)
            raise
