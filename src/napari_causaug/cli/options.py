"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
MaybeOutput = Annotated[Path | None, Parameter(name=["--output", "-o"])]

FLAT = Parameter(name="*", consume_multiple=True, group="Settings")
WHERE = Parameter(name="*", group="Where to run")
