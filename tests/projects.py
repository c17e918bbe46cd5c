"""What a user does to `project.toml` by hand."""

from napari_causaug.project.records import CaseRecord


def update_case(project, name, **fields):
    case = project.case(name)
    if "state" in fields and case.mask:
        fields |= {"mask": f"masks/{case.mask.name}", "revision": CaseRecord.load(case.record).revision}
    project.edit(lambda now: {"cases": [each.changed(**fields) if each.id == case.id else each for each in now.cases]})
