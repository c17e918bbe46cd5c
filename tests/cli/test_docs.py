"""The manual's commands and examples run, with their budgets cut to two steps."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from phantoms import save_dataset, save_series

from napari_causaug import read_scan
from napari_causaug.cli import build_app
from napari_causaug.imaging.demo import SAMPLE_CT

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def test_the_how_to_runs_from_top_to_bottom(dataset, tmp_path, monkeypatch, causaug):
    monkeypatch.chdir(tmp_path)
    scan = read_scan(SAMPLE_CT)
    save_series(tmp_path / "series", scan.geometry.upright(scan.voxels)[-12:].clip(-1024), PixelSpacing=[3, 3])
    for path in save_dataset(tmp_path / "other-modality", 7).glob("*/case[0-4].*"):
        path.unlink()
    for line in "".join(blocks(ROOT / "docs/how-to.md", "sh")).splitlines():
        words = shlex.split(re.sub(r"--(minutes|steps) \d+", "--steps 2 --batch 2", line))[1:]
        causaug(*words, *["--sampling-steps", 2] * ("study" in line and bool({"generate", "restyle"} & {*words})))
    exec(blocks(ROOT / "docs/how-to.md", "python")[0].replace("minutes=10", "steps=2"))
    for name in (
        "for-pacs.dcm",
        "better.causaug",
        "as-t2.nii.gz",
        "swapped.nii.gz",
        "report.html",
        "my-base/unet",
        "report/examples.png",
        "my-study/models/model.causaug",
    ):
        assert (tmp_path / name).exists()


def test_every_other_command_parses():
    lines = [
        line.partition("  #")[0]
        for page in PAGES
        for block in blocks(page, "console")
        for line in block.splitlines()
        if line.startswith("causaug")
    ]
    assert len(lines) > 3
    for line in lines:
        assert build_app().parse_args(shlex.split(line)[1:], exit_on_error=False)


def test_the_reference_is_current():
    tool = runpy.run_path(str(ROOT / "tools/make_reference.py"))
    for path, page in tool["PAGES"].items():
        assert page() == path.read_text("utf-8"), "run tools/make_reference.py"


def test_troubleshooting_quotes_real_messages():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    source = re.sub(r'"\s+f?"', "", source)
    quoted = re.findall(r"^\| `(.+?)` \|", (ROOT / "docs/troubleshooting.md").read_text("utf-8"), re.MULTILINE)
    assert len(quoted) > 20
    assert [words for words in quoted if words not in source] == []


def test_links_lead_somewhere():
    links = [
        page.parent / link for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert len(links) > 10
    assert [link for link in links if not link.exists()] == []


def test_every_lower_bound_is_the_version_that_the_tests_run():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    tested = {canonicalize_name(name): Version(Version(version).public) for name, version in pins}
    for each in map(Requirement, [*project["dependencies"], *project["optional-dependencies"]["pyside6"]]):
        assert [Version(bound.version) for bound in each.specifier if bound.operator == ">="] == [
            tested[canonicalize_name(each.name)]
        ], each
