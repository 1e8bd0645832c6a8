"""A sliding window over the images of a recording."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from capture.errors import KinegraphError
from capture.pose.blazepose.change_map import ChangeMap, Thumbnail
from capture.skeleton.frame import ImageArray

_MAX_WINDOW_BYTES = 2**27


class WindowEntry(NamedTuple):
    """An RGB image, its time in seconds, and its changes since the previous image."""

    time: float
    image: ImageArray
    changes: ChangeMap


class ImageWindow:
    """Reads `seconds` ahead of the current image, or less if the images exceed 128 MiB.

    Attributes:
        entries: The current image, followed by the images that have been read ahead.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.entries: deque[WindowEntry] = deque()

    def iter_images(
        self, timed_images: Iterable[tuple[float, ImageArray]]
    ) -> Iterator[tuple[float, ImageArray]]:
        """Yield each of `timed_images` while it is the current image.

        If reading raises `KinegraphError`, the preceding images are yielded before it propagates.
        """
        previous = None
        try:
            for time, image in timed_images:
                thumbnail = Thumbnail(image)
                self.entries.append(WindowEntry(time, image, ChangeMap(previous, thumbnail)))
                previous = thumbnail
                while self._is_full():
                    yield from self._pop_image()
        except KinegraphError:
            while self.entries:
                yield from self._pop_image()
            raise
        while self.entries:
            yield from self._pop_image()

    def _is_full(self) -> bool:
        byte_count = sum(entry.image.nbytes for entry in self.entries)
        return byte_count > _MAX_WINDOW_BYTES or (
            bool(self.entries) and self.entries[-1].time - self.entries[0].time >= self._seconds
        )

    def _pop_image(self) -> Iterator[tuple[float, ImageArray]]:
        yield self.entries[0].time, self.entries[0].image
        self.entries.popleft()
