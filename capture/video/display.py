"""Conversion of a decoded video frame to the image that a player shows."""

from typing import SupportsFloat

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

from capture.skeleton.frame import ImageArray

MAX_PIXEL_COUNT = 8192 * 4352

_MAX_PIXEL_ASPECT_RATIO = 4  # A larger ratio is a corrupt header.


def convert_to_display_image(
    frame: VideoFrame,
    pixel_aspect_ratio: SupportsFloat | None,
    scale: float = 1.0,
    reformatter: VideoReformatter | None = None,
) -> ImageArray:
    """Return the RGB image of `frame` with square pixels, rotated and flipped as its matrix says.

    Args:
        frame: A decoded frame.
        pixel_aspect_ratio: The width of a stored pixel divided by its height, or None if unknown.
        scale: The factor by which to resize the image.
        reformatter: Reuses its scaling context for consecutive frames, which is faster.
    """
    ratio = float(pixel_aspect_ratio) if pixel_aspect_ratio else 1.0
    is_plausible = 1 / _MAX_PIXEL_ASPECT_RATIO <= ratio <= _MAX_PIXEL_ASPECT_RATIO
    width = max(1, round(frame.width * (ratio if is_plausible else 1) * scale))
    height = max(1, round(frame.height * scale))
    rgb_frame = (reformatter or VideoReformatter()).reformat(frame, width, height, "rgb24")
    image = rgb_frame.to_ndarray().view("u1")
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return image
    # The matrix maps the stored pixel (p, q) to the displayed pixel (a p + c q, b p + d q).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        image = cv2.transpose(image).view("u1")
        a, d = c, b
    if a < 0:
        image = cv2.flip(image, 1).view("u1")
    if d < 0:
        image = cv2.flip(image, 0).view("u1")
    return image
