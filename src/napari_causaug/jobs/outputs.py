"""What each kind of work writes and reads, as the gate has to know it."""

from napari_causaug.gate import Gate
from napari_causaug.jobs.segmenting import check_batch
from napari_causaug.jobs.work import Segment, Work


def check_outputs(work: Work, *, overwrite: bool = False, cleared: dict[str, str] | None = None) -> Gate:
    """Refuse unless all outputs of `work` may be written, and return the gate that has cleared them."""
    if isinstance(work, Segment):
        return check_batch(work, overwrite=overwrite, cleared=cleared)
    return Gate("model", overwrite=overwrite, cleared=cleared)
