"""No stage's output replaces what the user has."""

import shutil
from dataclasses import replace
from functools import partial
from itertools import permutations

import pytest
from phantoms import body, save_dataset, save_nifti, save_series

from napari_causaug import CausaugError, Model, Project, read_mask, read_scan, segment, train, write_mask
from napari_causaug.api.comparing import Comparison, GridSearch
from napari_causaug.api.training import run_here
from napari_causaug.data.dataset import read_dataset
from napari_causaug.data.planning import plan_for
from napari_causaug.data.prepared import read_anatomy
from napari_causaug.diffusion.cards import STARTER, TunedCard
from napari_causaug.errors import silent
from napari_causaug.hashing import content_key
from napari_causaug.inference.model import READY_FOLDER
from napari_causaug.jobs.job import Job
from napari_causaug.plan.catalog import METHODS
from napari_causaug.plan.settings import Placement

QUICK = ("--steps", 1, "--batch", 2, "--device", "cpu")


def test_a_model_replaces_only_one_of_the_same_source(dataset, tmp_path, causaug, refusal):
    model, other = tmp_path / "m.causaug", save_dataset(tmp_path / "other", 2)
    causaug("train", dataset, "-o", model, *QUICK)
    causaug("train", dataset, "-o", model, *QUICK, "--seed", 1)
    for where in ("here", "background"):
        assert "--overwrite" in refusal("train", other, "-o", model, *QUICK, "--on", where)
    assert "input" in refusal("train", dataset, "-o", model, "--from", model, "--overwrite")
    assert (Model.load(model).card.training["seed"], list(tmp_path.glob("*.job"))) == (1, [])
    causaug("train", other, "-o", model, *QUICK, "--overwrite")
    assert Model.load(model).card.data == "2 CT volumes"


def test_every_command_refuses_before_it_makes_anything(dataset, tmp_path, refusal):
    project = Project.create(tmp_path / "p", dataset, train={"style": ["diffusion"]}).folder
    base, test = shutil.copytree(READY_FOLDER / STARTER, tmp_path / "base"), save_dataset(tmp_path / "test", 7)
    for path in test.glob("*/case[0-4]*"):
        path.unlink()
    for (
        name
    ) in "mine.causaug mine.nii p/models/model.causaug a/plain-1.causaug b/report.md c-search/search.csv".split():  # noqa: SIM905
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    scan, mask = dataset / "images/case0.nii.gz", dataset / "labels/case0.nii.gz"
    restyle, generate = (
        ("restyle", scan, mask, "--style", "gin"),
        ("diffusion", "generate", dataset, "--controlnet", STARTER),
    )
    before = content_key(tmp_path)
    for words in (
        ("run", project),
        ("run", project, "--on", "background"),
        ("diffusion", "pretrain", f"CT={scan}", "-o", base),
        ("diffusion", "adapt", dataset, "-o", base),
        ("diffusion", "control", dataset, "--no-dreambooth", "-o", tmp_path / "a"),
        (*generate, "-o", base),
        (*restyle, "-o", tmp_path / "mine.nii"),
        ("compare", dataset, test, "-o", tmp_path / "a", "--methods", "plain"),
        ("compare", dataset, test, "-o", tmp_path / "b", "--methods", "plain"),
        ("search", dataset, "-o", tmp_path / "mine.causaug"),
        ("search", dataset, "-o", tmp_path / "c.causaug"),
    ):
        assert "--overwrite" in refusal(*words, *QUICK[2 * (words[0] == "restyle" or "generate" in words) :]), words
    for words in (
        ("train", project, "-o", project / "project.toml"),
        ("train", dataset, "-o", dataset / "dataset.json"),
        ("run", project, "-o", project / "diffusion/adapted"),
        ("diffusion", "adapt", dataset, "--base", base, "-o", base),
        ("diffusion", "adapt", dataset, "--base", base, "-o", base / "unet"),
        ("diffusion", "pretrain", f"CT={scan}", "-o", dataset),
        (*generate, "-o", dataset),
        (*restyle, "-o", scan),
        (*restyle, "-o", mask),
    ):
        assert refusal(*words, "--overwrite").endswith("; choose another output."), words
    assert "belongs to the project" in refusal("new", project / "masks/inner")
    assert content_key(tmp_path) == before


def test_a_file_that_appears_during_training_is_spared_and_so_is_the_training(dataset, tmp_path, causaug, refusal):
    model, job = tmp_path / "m.causaug", Job(tmp_path / "m.causaug.job")
    settings = {"steps": 3, "batch": 2, "device": "cpu"}
    with pytest.raises(CausaugError, match="training is kept"):
        train(dataset, model, progress=lambda *_: model.write_text("mine"), overwrite=True, **settings)
    assert "--overwrite" in refusal("jobs", "resume", job.folder)
    assert model.read_text() == "mine"
    taken = job.metrics_file.read_text().count("loss")
    causaug("jobs", "resume", job.folder, "--overwrite")
    assert job.wait().state == "done"
    assert job.metrics_file.read_text().count("loss") == taken
    assert Model.load(model).card.training["steps"] == 3


def test_adapting_again_keeps_the_users_notes(dataset, tmp_path, causaug):
    words = ("diffusion", "adapt", dataset, "-o", tmp_path / "adapted", *QUICK)
    causaug(*words)
    (tmp_path / "adapted/notes.txt").write_text("mine")
    causaug(*words, "--precision", "fp32")
    assert (tmp_path / "adapted/notes.txt").read_text() == "mine"
    assert TunedCard.of_folder(tmp_path / "adapted", "adapt").training["precision"] == "fp32"


def test_predictions_are_named_when_left_out_and_as_the_cause_when_nothing_else_is_left(tmp_path, causaug, refusal):
    source = save_dataset(tmp_path / "dataset", 2)
    parent = train(source, tmp_path / "parent.causaug", steps=1, batch=2)

    def predict(name):
        mask = replace(segment(source / "images" / name, parent), labels=body()[1])
        write_mask(mask, source / "labels" / name, overwrite=True)

    predict("case0.nii.gz")
    words = ("train", source, "-o", tmp_path / "m.causaug", *QUICK)
    assert "case0.nii.gz is a prediction" in causaug(*words, "--on", "background")
    assert Job(tmp_path / "m.causaug.job").wait().state == "done"
    predict("case1.nii.gz")
    for command in (words, ("diffusion", "adapt", source, "-o", tmp_path / "adapted")):
        assert "only predicted masks that nobody has approved" in refusal(*command)


def test_restyling_twice_works_and_another_patients_mask_needs_insisting(tmp_path, causaug, refusal):
    own, other = (save_series(tmp_path / name, body()[0], PatientID=name) for name in ("own", "other"))
    write_mask(read_mask(save_nifti(tmp_path / "m.nii", body()[1]), read_scan(own)), tmp_path / "mask.dcm")
    words = (tmp_path / "mask.dcm", "--style", "gin", "-o", tmp_path / "out.nii")
    for seed in (0, 1):
        causaug("restyle", own, *words, "--seed", seed)
    assert "--overwrite" in refusal("restyle", other, *words, "--ignore-identity")
    assert "--ignore-identity" in refusal("restyle", other, *words, "--overwrite")
    causaug("restyle", other, *words, "--overwrite", "--ignore-identity")


def test_a_search_replaces_its_own_results_and_spares_an_edited_table(dataset, tmp_path, monkeypatch):
    for name in METHODS["randconv"].grid:
        monkeypatch.setitem(METHODS["randconv"].grid, name, (1,))
    best, table = tmp_path / "best.causaug", tmp_path / "best-search/search.csv"
    search = partial(GridSearch, dataset, best, method="randconv", steps=1, batch=2)
    ((spec,),) = search().experiment.runs.values()
    run_here(spec, Placement.of(), None)
    for _ in range(2):
        assert search().keep_best().read_bytes() == best.read_bytes()
    rows = table.read_text("utf-8-sig")
    assert rows.splitlines()[1].startswith("randconv-1_1.causaug,")
    table.write_text(f"{rows}my remark")
    with pytest.raises(CausaugError, match=r"search\.csv is not an earlier result"):
        search()


def test_compare_knows_a_training_scan_in_a_project_that_has_encoded_it_anew(dataset, tmp_path, refusal):
    for kind, voxels in zip(("images", "labels"), body(9), strict=True):
        (tmp_path / "test" / kind).mkdir(parents=True)
        save_nifti(tmp_path / "test" / kind / "a.nii", voxels)
    project = Project.create(tmp_path / "p", tmp_path / "test")
    assert content_key(project.cases[0].scan) != content_key(tmp_path / "test/images/a.nii")
    for source, test in permutations((project.folder, tmp_path / "test")):
        said = refusal("compare", source, test, "-o", tmp_path / "out", "--methods", "plain", *QUICK)
        assert "is a training scan too" in said
    assert Comparison(dataset, project.folder, tmp_path / "out", ["plain"], [0]).experiment.runs


@pytest.mark.parametrize(("methods", "network"), [(["causal", "slaug"], "compact"), (["causal", "plain"], "large")])
def test_on_a_gpu_compared_methods_get_the_same_network(dataset, tmp_path, methods, network):
    save_nifti(tmp_path / "test/images/a.nii.gz", body(9)[0])
    save_nifti(tmp_path / "test/labels/a.nii.gz", body(9)[1])
    runs = Comparison(dataset, tmp_path / "test", tmp_path / "out", methods, [0]).experiment.runs
    anatomy = read_anatomy(read_dataset(dataset), tmp_path / "cache", silent, "auto")
    assert {plan_for(anatomy, spec.settings, None, None, "cuda").network for (spec,) in runs.values()} == {network}
