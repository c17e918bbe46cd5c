"""A failure's first real cause, as one sentence."""

from napari_causaug.errors import CausaugError, first_line


def explain_failure(error: BaseException) -> str:
    """What went wrong and what to do about it, told from the whole chain of causes."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    texts = "\n".join(f"{type(each).__name__} {each}".lower() for each in chain)
    if "outofmemory" in texts or "out of memory" in texts:
        return (
            "The GPU ran out of memory; lower the batch, use LoRA for DreamBooth, or close other programs that use it."
        )
    if isinstance(error, CausaugError):
        return str(error)
    if any(isinstance(each, MemoryError) for each in chain) or "can't allocate memory" in texts:
        return "The computer ran out of memory; lower the batch, or close other programs."
    if "no space left" in texts:
        return "The disk is full; free some space, and resume."
    return f"{type(chain[-1]).__name__}: {first_line(chain[-1])}; the job's log has the details."
