"""Tests of the input that the video benchmarks generate."""

from itertools import pairwise

import numpy as np
import pytest

from app.benchmarks.three_people import write_side_by_side
from capture.video.reader import VideoReader
from tests.sensors.media import write_video


def test_write_side_by_side_every_column_moves_in_every_frame(tmp_path):
    images = np.zeros((10, 48, 64, 3), np.uint8)
    for image, left in zip(images, [0, 0, 0, 8, 16, 24, 32, 32, 32, 32], strict=True):
        image[:, left : left + 8] = 255
    clip_path = write_video(tmp_path / "clip.mp4", images)
    path = tmp_path / "three.mp4"
    assert write_side_by_side(path, [clip_path] * 3, size=0.03) == pytest.approx(10)
    written = [image for _, image in VideoReader(path, None, print).read_images(scale=0.1)]
    assert len(written) == 12
    for before, after in pairwise(written):
        is_changed = (before > 128) != (after > 128)
        assert all(column.mean() > 0.2 for column in np.hsplit(is_changed, 3))
