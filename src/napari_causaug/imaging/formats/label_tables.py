"""The names and colours that other programs put into a mask's header."""

import html
import json
import re
from collections.abc import Iterable, Mapping

from napari_causaug.imaging.formats.mask_info import MaskInfo, named_apart
from napari_causaug.imaging.mask import Structure


def _structure(value: int, name: str, color: Iterable[object]) -> Structure:
    """`color` has three shares from 0 to 1, or is incomplete."""
    named = Structure.named(value, name.strip())
    parts = [min(255, max(0, round(float(str(part)) * 255))) for part in color if part is not None]
    return named.in_color(parts) if len(parts) == 3 else named


def _info(structures: Iterable[Structure]) -> MaskInfo:
    return MaskInfo(named_apart({each.value: each for each in structures if each.value > 0}.values()))


def of_caret(text: str) -> MaskInfo:
    """The XML in a NIfTI extension, as TotalSegmentator and Connectome Workbench write it."""
    structures = []
    labels = re.findall(r"<Label\s([^<>]*)>(<!\[CDATA\[.*?]]>|[^<]*)\s*</Label>", re.sub(r">\s+<", "><", text))
    for attributes, content in labels:
        fields = dict(re.findall(r"""(\w+)=["']([^"']*)""", attributes))
        name = content[len("<![CDATA[") : -len("]]>")] if content.startswith("<") else html.unescape(content)
        color = (fields.get(each) for each in ("Red", "Green", "Blue"))
        structures.append(_structure(int(fields.get("Key") or fields.get("Index") or 0), name, color))
    return _info(structures)


def of_mitk(header: Mapping[str, str]) -> MaskInfo:
    """The labels of MITK's NRRD, if they are in one group."""
    groups = json.loads(header.get("org.mitk.multilabel.segmentation.labelgroups", "[]"))
    labels = groups[0].get("labels") or () if len(groups) == 1 else ()
    return _info(
        _structure(int(each["value"]), each.get("name", ""), color["value"] if isinstance(color, dict) else ())
        for each in labels
        for color in [each.get("color")]
    )
