"""Groups the frames of a recording into batches for the recognizer."""

from collections.abc import Iterable, Iterator

from capture.errors import KinegraphError
from capture.skeleton.frame import Frame
from recognition.preprocessing.pipeline import MAX_GAP_SECONDS
from recognition.streaming.key_frame_buffer import MAX_BATCH_SIZE

_MAX_BATCH_IMAGE_BYTES = 2**24


def iter_batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """Yield batches of consecutive frames that contain the same people and no time gap.

    If reading a frame raises `KinegraphError`, the pending batch is yielded before the error
    propagates.
    """
    batch: list[Frame] = []
    try:
        for frame in frames:
            if batch and not _can_extend_batch(batch, frame):
                yield batch
                batch = []
            batch.append(frame)
    except KinegraphError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def _can_extend_batch(batch: list[Frame], frame: Frame) -> bool:
    previous = batch[-1]
    image_bytes = 0 if frame.image is None else frame.image.nbytes * len(batch)
    return (
        (len(batch) + 1) * max(1, len(frame.people)) <= MAX_BATCH_SIZE
        and image_bytes < _MAX_BATCH_IMAGE_BYTES
        and 0 < frame.time - previous.time <= MAX_GAP_SECONDS
        and (frame.layout, frame.depth) == (previous.layout, previous.depth)
        and [person.id for person in frame.people] == [person.id for person in previous.people]
    )
