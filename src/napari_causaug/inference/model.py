"""The `.causaug` file: a zip of a JSON card, an ONNX graph and safetensors weights. It holds no pickle."""

import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_causaug.errors import CausaugError, reading
from napari_causaug.imaging.geometry import Array
from napari_causaug.inference.card import Card
from napari_causaug.threads import cores

SUFFIX = ".causaug"
READY_FOLDER = Path(__file__).parent.parent / "ready"
MAX_BYTES = {"card.json": 2**22, "network.onnx": 2**29, "weights.safetensors": 2**29}
_EXPECTED = "a causaug model"


def ready_models() -> list[str]:
    """The names of those that come with the package."""
    return sorted(path.stem for path in READY_FOLDER.glob(f"*{SUFFIX}"))


def find_model(name: str | Path) -> Path:
    """The file of a ready model, or the given file."""
    if str(name) in ready_models():
        return READY_FOLDER / f"{name}{SUFFIX}"
    if not Path(name).is_file():
        raise CausaugError(f"{name} is neither a model file nor a ready model ({', '.join(ready_models())}).")
    return Path(name)


def read_part(path: Path, part: str) -> bytes:
    """One member of a model file."""
    with reading(path, _EXPECTED), zipfile.ZipFile(path) as archive, archive.open(part) as stream:
        size = archive.getinfo(part).file_size
        if size > MAX_BYTES[part]:
            raise CausaugError(
                f"{path} holds a {part} of over {MAX_BYTES[part] >> 20} MB, which no causaug model does."
            )
        return stream.read(size)


def onnx_session(graph: bytes) -> Any:
    """On a CUDA GPU if onnxruntime can use one."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Left to itself, it starts a thread for every core of the host, even those that we may not use.
    options.intra_op_num_threads = cores()
    # Threads that spin while they wait make it many times slower beside a training.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    available = onnxruntime.get_available_providers()
    providers = [name for name in ("CUDAExecutionProvider", "CPUExecutionProvider") if name in available]
    return onnxruntime.InferenceSession(graph, options, providers)


@dataclass(frozen=True, eq=False)
class Model:
    """A trained segmenter. Load it once to segment many scans."""

    path: Path
    card: Card
    graph: bytes = field(repr=False)

    @classmethod
    def load(cls, name: str | Path) -> "Model":
        """A ready model by its name, or a `.causaug` file."""
        path = find_model(name)
        return cls(path, Card.parse(read_part(path, "card.json"), path), read_part(path, "network.onnx"))

    @cached_property
    def _session(self) -> Any:
        return onnx_session(self.graph)

    def logits(self, slices: Array) -> Array:
        """(slice, class, row, column) from (slice, 1, row, column), perhaps at a lower resolution."""
        with reading(self.path, _EXPECTED):
            logits = np.asarray(self._session.run(None, {"slices": slices})[0])
            if logits.ndim != 4 or logits.shape[:2] != (len(slices), len(self.card.structures) + 1):
                raise ValueError
        return logits


def write_model(draft: Path, card: Card, graph: bytes, weights: bytes) -> None:
    """Fill a draft with a model."""
    write_parts(draft, {"card.json": card.to_json().encode(), "network.onnx": graph, "weights.safetensors": weights})


def write_parts(draft: Path, parts: dict[str, bytes]) -> None:
    """The inverse of `read_part`."""
    with zipfile.ZipFile(draft, "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content)
