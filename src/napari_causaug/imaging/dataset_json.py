"""The `dataset.json` of nnU-Net and the Medical Segmentation Decathlon, which names a folder's labels."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_causaug.errors import CausaugError, reading
from napari_causaug.imaging.mask import Structure, name_key
from napari_causaug.imaging.terms import Modality

_MODALITY_WORDS: dict[Modality, tuple[str, ...]] = {
    "CT": ("ct",),
    "MRI": ("mr", "t1", "t2", "flair", "adc", "dwi"),
    "X-ray": ("x-ray", "xray", "cxr"),
}


@dataclass(frozen=True)
class DatasetInfo:
    """What a dataset.json says. The defaults hold where there is none."""

    structures: tuple[Structure, ...] = ()
    ignore: int | None = None
    """The label of voxels that nobody annotated."""
    modality: Modality | None = None
    channels: int = 1


def dataset_json_in(folder: Path) -> Path | None:
    """That of the dataset in `folder`, if it has one."""
    path = folder / "dataset.json"
    return path if path.is_file() else None


def dataset_json_of(mask: Path) -> Path | None:
    """The one beside the mask's `labels` or `masks` folder, or beside the mask, as among nnU-Net's predictions."""
    folder = mask.absolute().parent
    above = dataset_json_in(folder.parent) if folder.name.lower().startswith(("label", "mask")) else None
    with suppress(OSError):
        # Other programs call their files dataset.json too.
        if not above and (beside := dataset_json_in(folder)) and b'"labels"' in beside.read_bytes():
            return beside
    return above


def read_dataset_json(path: Path | None) -> DatasetInfo:
    """Labels that are ambiguous or no whole numbers are refused. No path gives the defaults."""
    if path is None:
        return DatasetInfo()
    with reading(path, "a dataset.json with a list of labels"):
        try:
            content = json.loads(path.read_bytes(), object_pairs_hook=lambda pairs: _unique(path, pairs))
        except json.JSONDecodeError as error:
            raise CausaugError(f"{path} is not valid JSON at line {error.lineno}: {error.msg}.") from error
        names = _names(path, content["labels"])
        channels = list((content.get("channel_names") or content.get("modality") or {}).values())
        channel = str(channels[0]).strip().lower() if channels else ""
    ignore = next((value for value, name in names.items() if name.lower() == "ignore"), None)
    return DatasetInfo(
        tuple(Structure.named(value, name) for value, name in sorted(names.items()) if value not in (0, ignore)),
        ignore,
        next((modality for modality, words in _MODALITY_WORDS.items() if channel.startswith(words)), None),
        max(len(channels), 1),
    )


def _unique(path: Path, pairs: list[tuple[str, object]]) -> dict[str, object]:
    content: dict[str, object] = {}
    for key, value in pairs:
        if content.setdefault(key.strip(), value) != value:
            raise CausaugError(f"{path} gives {key!r} twice, with different values.")
    return content


def _names(path: Path, labels: dict[str, object]) -> dict[int, str]:
    """Names by value. nnU-Net writes {name: value}, and the Decathlon {value: name}."""
    by_value = all(key.isdigit() for key in labels)
    names: dict[int, str] = {}
    for key, entry in labels.items():
        name, number = (entry, key) if by_value else (key, entry)
        try:
            value = float(str(number))
        except ValueError:
            value = -1
        if value < 0 or not value.is_integer():
            raise CausaugError(f"{path} gives {name!r} the value {number}; a label needs one whole number.")
        name = str(name).strip()
        if int(value) in names or name_key(name) in map(name_key, names.values()):
            raise CausaugError(f"{path} lists {name!r} or its value {number} twice.")
        if name.lower() == "background" and value:
            raise CausaugError(f"{path} gives the background the value {number}; it must be 0.")
        names[int(value)] = name
    return names
