"""What a table and a contact sheet show of a project's case. It takes reading the scan, so it is cached."""

import base64
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel

from napari_causaug.errors import CausaugError
from napari_causaug.files import stamp, write_text
from napari_causaug.hashing import digest
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import LOW_QUALITY
from napari_causaug.imaging.overlay import cut, overlay
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.summary import Summary
from napari_causaug.project.case import ProjectCase

SIDE = 160
_VERSION = 1
_SIGNATURE_SIDE = 8


class Glance(BaseModel):
    """One case in brief."""

    key: str
    summary: Summary = Summary()
    not_found: tuple[str, ...] = ()
    """What a model looked for in vain, and nobody has looked at since."""
    webp: str = ""
    """The slice with the most of the mask, outlined, in base64."""
    problem: str = ""
    """Why it cannot be read."""

    @property
    def picture(self) -> Array:
        """RGB; black if the case cannot be read."""
        if not self.webp:
            return np.zeros((SIDE, SIDE, 3), np.uint8)
        return np.array(Image.open(io.BytesIO(base64.b64decode(self.webp))))

    @property
    def quality(self) -> int | None:
        """That of its worst structure."""
        return min(self.summary.quality.values(), default=None)


def key_of(case: ProjectCase) -> str:
    """Changes with all that a glance shows. It takes only the files' sizes and times."""
    return digest(_VERSION, *map(stamp, (case.scan, case.mask, case.record)), case.listed, case.state, case.modality)


def _file(case: ProjectCase, cache: Path) -> Path:
    return cache / "glances" / f"{case.id}.json"


def stored_glance(case: ProjectCase, cache: Path) -> Glance | None:
    """None if there is none of the case as it is now."""
    with suppress(OSError, ValueError):
        found = Glance.model_validate_json(_file(case, cache).read_bytes())
        return found if found.key == key_of(case) else None
    return None


def take_glance(case: ProjectCase, cache: Path, scan: Scan | None = None) -> Glance:
    """Read the case, unless its `scan` is at hand, and keep the result if the cache can be written."""
    key = key_of(case)
    try:
        scan = scan or case.read()
        mask = case.stored(scan).mask
    except CausaugError as error:
        return Glance(key=key, problem=str(error))
    image, (classes,) = cut(scan, [mask], scan.geometry.acquired_plane, SIDE)
    stream, summary = io.BytesIO(), Summary.of(mask)
    Image.fromarray(overlay(image, classes, mask.structures)).save(stream, "WEBP", quality=80, method=2)
    unapproved = [each.name for each in mask.structures if each.value in mask.provenance.unapproved]
    glance = Glance(
        key=key,
        summary=replace(summary, quality={name: own for name, own in summary.quality.items() if name in unapproved}),
        not_found=tuple(name for name in unapproved if not summary.sizes[name]),
        webp=base64.b64encode(stream.getvalue()).decode(),
    )
    with suppress(CausaugError):
        write_text(_file(case, cache), glance.model_dump_json())
    return glance


def urgency(case: ProjectCase, glance: Glance | None) -> tuple[int, int]:
    """Sorts the worst first: what failed, predictions by their quality, and then the rest by their state."""
    if case.problem or (glance and glance.problem):
        return 0, 0
    if case.state == "predicted" and not case.rejected:
        quality = glance.quality if glance else None
        doubtful = LOW_QUALITY if glance and glance.not_found else 100
        return 1, min(doubtful, 100 if quality is None else quality)
    return 2, -1 if case.rejected else ("partly drawn", "unlabelled", "approved").index(case.state)


def most_instructive(glances: Sequence[Glance], count: int) -> list[int]:
    """The indices of those whose correction would teach most: of low quality, and unlike each other."""
    if not glances:
        return []
    small = [Image.fromarray(each.picture).convert("L").resize((_SIGNATURE_SIDE,) * 2) for each in glances]
    looks = np.array(small, float).reshape(len(glances), -1)
    needs = np.array([101 - (0 if each.not_found else each.quality or 100) for each in glances], float)
    nearest, chosen = np.full(len(glances), np.inf), list[int]()
    for _ in range(min(count, len(glances))):
        worth = needs * (nearest + 1 if chosen else 1)
        worth[chosen] = -1
        chosen.append(int(worth.argmax()))
        nearest = np.minimum(nearest, np.linalg.norm(looks - looks[chosen[-1]], axis=1))
    return chosen
