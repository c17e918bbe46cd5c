"""What a report of a bug should say. It is put together from numbers and our own words, so it holds no patient data.

No path, name, header field or error message goes in, since any of them may name a patient.
"""

import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, requires, version

import psutil

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.scan import Scan
from napari_causaug.jobs.hardware import probe

_FRAME = re.compile(
    r'^ +File ".*[\\/](?:site-packages|src)[\\/]([\w\\/]+\.py)", line (\d+), in (<?\w+>?)$', re.MULTILINE
)
_LAST_FRAMES = 25


def _versions() -> str:
    found = []
    for requirement in requires("napari-causaug") or ():
        with suppress(PackageNotFoundError):
            found.append(f"{(name := re.split(r'[^A-Za-z0-9_-]', requirement)[0])} {version(name)}")
    return ", ".join(found)


def bug_report(scan: Scan | None, traces: dict[str, str]) -> str:
    """`traces` are texts with tracebacks, by our words for what failed. Only their places in the code are taken."""
    try:
        device = probe("auto").describe()
    except CausaugError:
        device = "torch fails."
    lines = [
        f"napari-causaug {version('napari-causaug')}, Python {platform.python_version()}, {platform.platform()}",
        f"{psutil.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB. {device}",
        _versions(),
    ]
    if scan:
        spacing = " x ".join(f"{each:.2g}" for each in scan.geometry.spacing)
        lines.append(f"On screen: {scan.modality}, {scan.voxels.shape}, {scan.voxels.dtype}, spacing {spacing}")
    for title, text in traces.items():
        if frames := _FRAME.findall(text)[-_LAST_FRAMES:]:
            lines += [f"{title}:", *(f"  {file}:{line} {function}" for file, line, function in frames)]
    return "\n".join(lines)
