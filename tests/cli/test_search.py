import csv

import numpy as np
from phantoms import body, dice

from napari_causaug import segment
from napari_causaug.plan.catalog import METHODS


def test_search_keeps_the_model_that_is_clearly_best_on_the_validation_subject(dataset, tmp_path, causaug, monkeypatch):
    # Loss weights rank short runs by chance, and the length of a run does not. The best is neither first nor last.
    grid = METHODS["randconv"].grid
    for name in list(grid):
        monkeypatch.delitem(grid, name)
    monkeypatch.setitem(grid, "steps", (1, 50, 2))
    best, folder = tmp_path / "best.causaug", tmp_path / "best-search"
    causaug("search", dataset, "-o", best, "--method", "randconv", "--batch", 2)

    def measured(model):
        mask = segment(dataset / "images/case4.nii.gz", model)
        return np.mean([dice(mask.geometry.upright(mask.labels) == value, body(4)[1] == value) for value in (1, 2)])

    trials = {path.name: path for path in folder.glob("*.causaug")}
    losers = [path for path in trials.values() if path.read_bytes() != best.read_bytes()]
    assert (len(trials), len(losers)) == (3, 2)
    assert measured(best) > max(map(measured, losers)) + 30
    with (folder / "search.csv").open(encoding="utf-8-sig") as table:
        listed = {row["model"]: float(row["validation_dice"]) for row in csv.DictReader(table)}
    assert listed.keys() == trials.keys()
    assert trials[max(listed, key=listed.get)] not in losers
