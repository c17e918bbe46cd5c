"""How a style or a method is registered, here or by another package. Forms read it, so it loads no torch."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, TypeVar

from napari_causaug.errors import CausaugError, first_line
from napari_causaug.imaging.terms import Plane

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """What is known of a style or a method before its code is imported."""

    target: str
    """`package.module:name` of the code, which is imported only to train or restyle."""
    summary: str
    """A few words, for tooltips."""

    def load(self) -> Any:
        """Import the code, and with it torch."""
        try:
            return resolve_name(self.target)
        except Exception as error:
            raise CausaugError(f"{self.target} cannot be imported: {first_line(error)}.") from error


@dataclass(frozen=True, kw_only=True)
class StyleEntry(Entry):
    """Registers a style. Its target is called with a `Batch` and a `StepRandom`, and returns new images."""

    needs_style_set: bool = False
    """It reads `Batch.styled`, which the diffusion stages fill."""
    projects: bool = False
    """It trains on views through volumes, which its target's `project(cases, cache)` makes for any method."""
    plane: Plane = "acquired"
    """The plane to slice in, unless the user names one."""

    @property
    def instant(self) -> bool:
        """Whether a slice and its mask are all that it needs, so that it can restyle any scan."""
        return not (self.needs_style_set or self.projects)


@dataclass(frozen=True, kw_only=True)
class MethodEntry(Entry):
    """Registers a method. Its target is a subclass of `Method`."""

    takes_context: bool = False
    """Whether its network sees `Views.joined` alone, so that the slices around each one can be channels."""
    uses_styles: bool = False
    """It restyles with the styles that the user chose."""
    optional_styles: tuple[str, ...] = ()
    """The styles that it applies by itself whenever there is a style set."""
    grid: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """The values of each loss weight that `causaug search` tries."""
    other_weights: tuple[str, ...] = ()
    """Loss weights that it heeds, but that are not searched."""

    @property
    def weights(self) -> tuple[str, ...]:
        """All loss weights that it heeds."""
        return (*self.grid, *self.other_weights)


E = TypeVar("E", bound=Entry)


class Registry(Mapping[str, E]):
    """Entries by name: the built-in ones, then those of the entry point group `napari_causaug.<noun>s`.

    Other packages are looked at only to list the names, or to find one that is not built in.
    """

    def __init__(self, noun: str, kind: type[E], built_in: Mapping[str, E]) -> None:
        self.noun, self.kind, self.built_in = noun, kind, built_in

    @cached_property
    def _all(self) -> dict[str, E]:
        from importlib.metadata import entry_points

        found = dict(self.built_in)
        for point in sorted(entry_points(group=f"napari_causaug.{self.noun}s")):
            try:
                # `causaug compare` joins names with `:` and `+`, and makes file names of them.
                if point.name in found or not re.fullmatch(r"\w[\w.-]*", point.name):
                    raise ValueError("its name is taken, or is not made of letters, digits and dashes")
                if not isinstance(entry := point.load(), self.kind):
                    raise TypeError(f"it is not a {self.kind.__name__}")
                found[point.name] = entry
            except (Exception, SystemExit) as error:
                _log.warning(f"The {self.noun} {point.name} of {point.value} is left out: {first_line(error)}.")
        return found

    def __getitem__(self, name: str) -> E:
        return self.built_in.get(name) or self._all[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def require(self, name: str) -> E:
        """The entry, or one sentence that lists the choices."""
        if name not in self:
            raise CausaugError(
                f"There is no {self.noun} {name!r}; install the package that has it, or choose from {', '.join(self)}."
            )
        return self[name]
