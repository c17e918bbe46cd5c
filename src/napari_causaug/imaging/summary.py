"""What commands, tables and panels say of a mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from napari_causaug.imaging.identity import LOW_QUALITY
from napari_causaug.imaging.mask import Mask

_NAMED = 6


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


@dataclass(frozen=True, kw_only=True)
class Summary:
    """A mask's `sizes`, `model`, `quality` and `cut_off`, measured once."""

    sizes: Mapping[str, float] = field(default_factory=dict)
    unit: str = ""
    model: str = ""
    quality: Mapping[str, int] = field(default_factory=dict)
    cut_off: Mapping[str, bool] = field(default_factory=dict)

    @staticmethod
    def of(mask: Mask) -> "Summary":
        """Of the mask as it is now."""
        sizes, unit = mask.sizes()
        return Summary(sizes=sizes, unit=unit, model=mask.model, quality=mask.quality, cut_off=mask.cut_off)

    @property
    def low_quality(self) -> list[str]:
        """The structures whose estimate is under `LOW_QUALITY`, the worst first."""
        return sorted((name for name, own in self.quality.items() if own < LOW_QUALITY), key=self.quality.__getitem__)

    @property
    def quality_warning(self) -> str:
        """A sentence that names `low_quality`; empty if there is none."""
        low = [f"{name} ({self.quality[name]})" for name in self.low_quality]
        return f"Low quality: check {_listed(low)}." if low else ""

    @property
    def cut_off_note(self) -> str:
        """A sentence that names what is cut off; empty if nothing is."""
        names = [name for name, is_cut in self.cut_off.items() if is_cut]
        return f"Cut off by the scan's edge, so only a part is measured: {_listed(names)}." if names else ""
