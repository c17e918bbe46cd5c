"""The scores of several cases, and their means."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Literal

from napari_causaug.evaluation.metrics import Agreement
from napari_causaug.grouping import group_by

PENALTY = "Each counts in the means with Dice 0, and with the image's diagonal as its HD95."
METRICS = ("dice", "hd95", "surface_dice")
DETECTION = ("found", "missed", "false")


@dataclass(frozen=True)
class Scores:
    """Every case's scores. A missed or a false structure counts in every mean."""

    cases: Mapping[str, Sequence[Agreement]]
    notes: tuple[str, ...] = ()

    @property
    def structures(self) -> dict[str, dict[str, float | None]]:
        """Each structure's mean of every metric, over the cases."""
        rows = [each for case in self.cases.values() for each in case]
        return {
            name: {key: _mean(getattr(each, key) for each in rows if each.structure == name) for key in METRICS}
            for name in dict.fromkeys(each.structure for each in rows)
        }

    @property
    def mean(self) -> dict[str, float | None]:
        """The mean of `structures`."""
        structures = self.structures.values()
        return {key: _mean(each[key] for each in structures) for key in METRICS}

    @property
    def detection(self) -> dict[str, dict[str, float]]:
        """Each structure's found, missed and false components per scan. Healthy scans count among the scans."""
        rows = group_by((each for case in self.cases.values() for each in case), lambda each: each.structure)
        return {
            name: {key: sum(getattr(each, key) for each in own) / len(self.cases) for key in DETECTION}
            for name, own in rows.items()
        }

    def count(self, fault: Literal["missed", "false"]) -> dict[str, int]:
        """For each structure, in how many cases it was missed, or found where there is none."""
        return dict(Counter(each.structure for case in self.cases.values() for each in case if each.fault == fault))

    def as_json(self) -> dict[str, object]:
        """What `causaug score --json` prints."""
        cases = {
            name: {
                each.structure: {key: value for key, value in asdict(each).items() if key != "structure"}
                for each in case
            }
            for name, case in self.cases.items()
        }
        return {
            "mean": self.mean,
            "structures": self.structures,
            "missed": self.count("missed"),
            "false": self.count("false"),
            "detection": self.detection,
            "cases": cases,
            "notes": self.notes,
        }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
