"""The pixels that differ between two images, at a reduced resolution."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from capture.skeleton.frame import ImageArray

_MAX_THUMBNAIL_SIZE = 480
_MIN_PIXEL_DIFFERENCE = 20  # Of 255. Sensor noise and compression artifacts stay below it.
_MAX_CONTRAST_FRACTION = 0.4  # Of the image's standard deviation; it lowers that in dim light.


class Box(NamedTuple):
    """An axis-aligned region in image pixels. It may extend beyond the image."""

    left: float
    top: float
    right: float
    bottom: float

    def overlaps_box(self, other: "Box") -> bool:
        """Return whether the two regions have a common area."""
        has_common_columns = self.left < other.right and other.left < self.right
        return has_common_columns and self.top < other.bottom and other.top < self.bottom


class Thumbnail:
    """A grayscale copy of an RGB image, reduced by the integer factor `stride`."""

    def __init__(self, image: ImageArray) -> None:
        height, width = image.shape[:2]
        self.stride: int = min(height, width, math.ceil(max(height, width) / _MAX_THUMBNAIL_SIZE))
        size = (width // self.stride, height // self.stride)
        self.pixels = cv2.cvtColor(cv2.resize(image, size), cv2.COLOR_RGB2GRAY)


class ChangeMap:
    """The pixels of `current` that differ from `previous`; all of them if it has another size."""

    def __init__(self, previous: Thumbnail | None, current: Thumbnail) -> None:
        self._stride = current.stride
        if previous and previous.pixels.shape == current.pixels.shape:
            contrast = cv2.meanStdDev(current.pixels)[1].item()
            threshold = int(min(_MIN_PIXEL_DIFFERENCE, _MAX_CONTRAST_FRACTION * contrast))
            self._is_changed = cv2.absdiff(previous.pixels, current.pixels) > threshold
        else:
            self._is_changed = np.ones(current.pixels.shape, bool)

    def compute_area(self, box: Box) -> int:
        """Return the changed area inside `box`, in square pixels of the image."""
        return int(np.count_nonzero(self._is_changed[self._compute_slices(box)])) * self._stride**2

    def clear_box(self, box: Box) -> None:
        """Mark the pixels inside `box` as unchanged."""
        self._is_changed[self._compute_slices(box)] = False

    def _compute_slices(self, box: Box) -> tuple[slice, slice]:
        left, top, right, bottom = (max(0, round(value / self._stride)) for value in box)
        return slice(top, bottom), slice(left, right)
