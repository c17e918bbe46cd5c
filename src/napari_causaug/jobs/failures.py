"""A failure's first real cause, as one sentence."""

from napari_causaug.errors import CausaugError, first_line


def explain_failure(error: BaseException) -> str:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    texts = [f"{type(each).__name__} {each}".lower() for each in chain]
    if any("outofmemory" in text or "out of memory" in text for text in texts):
        return (
            "The GPU ran out of memory; lower the batch, use LoRA for DreamBooth, or close other programs that use it."
        )
    if any(text.startswith("memoryerror") or "can't allocate memory" in text for text in texts) and not isinstance(
        error, CausaugError
    ):
        return "The computer ran out of memory; lower the batch, or close other programs."
    if isinstance(error, CausaugError):
        return str(error)
    if any("no space left" in text for text in texts):
        return "The disk is full; free some space, and resume."
    return f"{type(chain[-1]).__name__}: {first_line(chain[-1])}; the job's log has the details."
