"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
MaybeOutput = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Overwrite = Annotated[
    bool, Parameter(help="Replace an output that causaug did not make, or that was changed since. Never an input.")
]

FLAT = Parameter(name="*", consume_multiple=True, group="Settings")
WHERE = Parameter(name="*", group="Where to run")
Unlabelled = Annotated[
    list[Path] | None,
    Parameter(consume_multiple=True, negative=(), help="Files or folders of scans without masks, of any modality."),
]
