"""Throughput of `recognize` on a video of three moving people, start included."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice, pairwise
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from app.benchmarks.harness import (
    KINEGRAPH_COMMAND,
    BenchmarkConfig,
    BenchmarkResult,
    compare_timings,
    measure_process,
)
from capture.datasets.directory import open_dataset
from capture.errors import FileError, KinegraphError
from capture.skeleton.frame import ImageArray
from capture.sources.factory import open_source
from capture.video.reader import VideoReader
from capture.video.writer import VideoWriter

_PERSON_COUNT = 3
_FRAME_COUNT = 400
_MIN_SECONDS = 20
_ROUND_COUNT = 2
_COLUMN_SIZE = (640, 480)
_MAX_CLIP_FRAME_COUNT = 300
_MIN_PIXEL_DIFFERENCE = 20
_MIN_MOTION_FRACTION = 0.25  # Of a clip's largest number of changed pixels.


def run_benchmark(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Alternate `recognize` with and without `--every-frame`, on three videos side by side."""
    if not config.data_path:
        raise KinegraphError("The three-people part needs --data with videos of one person each.")
    files = open_dataset(config.data_path).files
    clip_paths = [
        files[len(files) * (2 * index + 1) // (2 * _PERSON_COUNT)] for index in range(_PERSON_COUNT)
    ]
    path = config.temporary_directory / "three-people.mp4"
    fps = write_side_by_side(path, clip_paths, config.size)
    with open_source(path, config.options) as video:
        is_complete = [len(frame.people) == _PERSON_COUNT for frame in video]
    frame_count = len(is_complete)
    yield BenchmarkResult(f"frame rate of the video of {frame_count} frames", "fps", fps)
    yield BenchmarkResult("frames with three people", "%", 100 * sum(is_complete) / frame_count)

    def time_command(*flags: str) -> list[float]:
        command = (*KINEGRAPH_COMMAND, "recognize", path, *config.list_model_flags(), *flags)
        return [measure_process(*command).seconds]

    timers = {
        "recognize --every-frame, three people": partial(time_command, "--every-frame"),
        "recognize, three people": partial(time_command),
    }
    for result in compare_timings(timers, config.scale_count(_ROUND_COUNT)):
        throughput = 1000 * frame_count / result.value
        yield BenchmarkResult(result.name, "fps", throughput, ratio=result.ratio)


def write_side_by_side(path: Path, clip_paths: Sequence[Path], size: float) -> float:
    """Loop the clips' moving parts forward and backward, and return the first one's frame rate.

    At `size` 1, the video has at least 400 frames and 20 seconds.
    """
    clips, frame_rates = zip(*map(_read_moving_images, clip_paths), strict=True)
    fps: float = frame_rates[0]
    frame_count = max(1, round(size * max(_FRAME_COUNT, _MIN_SECONDS * fps)))
    columns = [cycle([*images, *images[-2:0:-1]]) for images in clips]
    writer = VideoWriter(path)
    try:
        for index in range(frame_count):
            writer.write_image(index / fps, np.hstack([next(column) for column in columns]))
    finally:
        writer.close()
    return fps


def _read_moving_images(path: Path) -> tuple[list[ImageArray], float]:
    """Return the images of a video, without its motionless start and end, and its frame rate."""
    times = []
    images = []
    for time, image in islice(VideoReader(path, None, print).read_images(), _MAX_CLIP_FRAME_COUNT):
        times.append(time)
        images.append(cv2.resize(image, _COLUMN_SIZE).view("u1"))
    if len(images) < 2:
        raise FileError(path, "it has only one frame")
    changed_counts = np.array(
        [np.count_nonzero(cv2.absdiff(*pair) > _MIN_PIXEL_DIFFERENCE) for pair in pairwise(images)]
    )
    indices = np.flatnonzero(changed_counts >= _MIN_MOTION_FRACTION * changed_counts.max())
    interval = median(after - before for before, after in pairwise(times))
    return images[indices[0] : indices[-1] + 2], 1 / interval
