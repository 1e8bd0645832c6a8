"""The interfaces, options and metadata of frame sources."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from capture.errors import KinegraphError
from capture.skeleton.coordinates import CoordinateSystem, parse_image_size
from capture.skeleton.layouts import Layout
from capture.skeleton.segment import Segment

if TYPE_CHECKING:  # `frame` imports numpy, and `kinegraph --help` imports this module.
    from capture.skeleton.frame import Float64Array, Frame

logger = logging.getLogger(__name__)

POSE_ESTIMATORS = ("blazepose", "openpose", "cmu", "tf-pose", "lightweight")

SECONDS_PER_TIME_UNIT = {
    "s": 1.0,
    "ms": 1e-3,
    "us": 1e-6,
    "ticks": 1e-7,
    "ns": 1e-9,
    "min": 60.0,
    "h": 3600.0,
    "days": 86400.0,
}
TIME_UNITS = (*SECONDS_PER_TIME_UNIT, "frames")

POLL_TIMEOUT_SECONDS = 0.2
"""The maximum time for which a live source blocks, so that its consumer can always stop."""

_MIN_FPS = 0.1
_MAX_FPS = 1000
_MIN_FRAME_INTERVAL_SECONDS = 1e-4


@dataclass(frozen=True)
class SourceOptions:
    """Options for opening a source. Each source type ignores those that do not apply to it."""

    fps: float | None = None
    """The frame rate of files that have no timestamps."""
    layout: str | None = None
    """The name of the joint layout, for files in which it is ambiguous."""
    mirrored: bool = False
    """Whether the image, or the image that the skeletons come from, is flipped horizontally."""
    pose: str = POSE_ESTIMATORS[0]
    """The pose estimator for a video or webcam."""
    weights: str | PathLike[str] | None = None
    """The estimator's weights: a file for OpenPose, or a directory for BlazePose (no download)."""
    follow: bool = False
    """Whether to watch a directory of OpenPose JSON for new files."""
    device: str = "auto"
    """The device of the OpenPose network."""
    report: Callable[[str], None] = logger.warning
    """Receives status messages about downloads, skipped files, assumptions and the sensor."""
    up: str | None = None
    """The axis of a skeleton file that points up, such as "z" or "-y". None infers it."""
    handedness: str | None = None
    """Whether the axes of a skeleton file are "right"- or "left"-handed. None infers it."""
    units: str | None = None
    """The length unit of a skeleton file with z: "m", "cm" or "mm". None infers it."""
    aspect_ratio: str | None = None
    """The image's shape, such as "16:9", if coordinates are fractions of it. None infers it."""
    time_unit: str | None = None
    """The unit of a table's time column, one of `TIME_UNITS`. None infers it."""
    image_size: str | None = None
    """The size of the image that pixel coordinates refer to, such as "1280x720"."""
    every_frame: bool = False
    """Whether BlazePose runs on every frame of a video, instead of interpolating some of them."""

    def __post_init__(self) -> None:
        if self.fps is not None and not _MIN_FPS <= self.fps <= _MAX_FPS:
            raise KinegraphError(
                f"The frame rate (fps) must be between {_MIN_FPS} and {_MAX_FPS}, got {self.fps:g}."
            )
        if self.pose not in POSE_ESTIMATORS:
            raise KinegraphError(
                f"pose must be one of {', '.join(POSE_ESTIMATORS)}, got {self.pose!r}."
            )
        if self.time_unit not in (None, *TIME_UNITS):
            raise KinegraphError(
                f"time_unit must be one of {', '.join(TIME_UNITS)}, got {self.time_unit!r}."
            )
        if self.image_size is not None:
            parse_image_size(self.image_size)
        self.get_coordinate_system()  # Validates its fields.

    def get_coordinate_system(self) -> CoordinateSystem:
        """Return the options that describe the coordinates of a skeleton file."""
        return CoordinateSystem(self.up, self.handedness, self.units, self.aspect_ratio)

    def apply_image_size(self, info: "SourceInfo") -> "SourceInfo":
        """Return `info` with `image_size`, if that is set."""
        if self.image_size is None:
            return info
        return replace(info, image_size=parse_image_size(self.image_size))


@dataclass(frozen=True)
class SourceInfo:
    """The metadata of a source, available before its first frame."""

    name: str
    description: str
    layout: Layout
    depth: bool = True
    """Whether the joints have a measured z coordinate."""
    span: tuple[float, float] | None = None
    """The times of the first and last frame in seconds. None for a live source."""
    labels: tuple[Segment, ...] = ()
    subject: str = ""
    origin: float = 0.0
    """The offset in seconds that was subtracted from the file's wall-clock timestamps."""
    notes: str = ""
    synthetic: bool = False
    """Whether the skeletons are generated instead of recorded."""
    assumptions: str = ""
    """One line that says what was inferred about a file's coordinates and times, if anything."""
    person_ids: Mapping[str, int] = field(default_factory=dict, compare=False)
    """The person ID for each value of a table's person column. Empty for other sources."""
    image_size: tuple[float, float] | None = None
    """The image's width and height in the pixel units of the joints, if they are known."""
    video_path: Path | None = field(default=None, compare=False)
    """The video file that shows the frames at the same times, if there is one."""
    track_subjects: Mapping[int, str] = field(default_factory=dict, compare=False)
    """The subject by person ID, for the tracks that have one of their own."""

    @property
    def subjects(self) -> list[str]:
        """The distinct names in `subject` and `track_subjects`, sorted."""
        return sorted({self.subject, *self.track_subjects.values()} - {""})

    def get_subject(self, person_id: int | None) -> str:
        """Return the subject of the track `person_id` if it has one, or else `subject`."""
        if person_id is None:
            return self.subject
        return self.track_subjects.get(person_id, self.subject)


class Source(ABC):
    """A sequence of frames with increasing timestamps. Iteration is not paced to real time."""

    info: SourceInfo

    @abstractmethod
    def frames(self, start: float = 0.0) -> Iterator["Frame"]:
        """Yield the frames at or after `start` seconds. A live source ignores `start`."""

    def read_frame_times(self) -> "Float64Array | None":
        """Return the time of every frame, or None if that requires reading the frames."""
        return None

    def close(self) -> None:  # noqa: B027 (most sources own no resource)
        """Release the file or device."""

    def __iter__(self) -> Iterator["Frame"]:
        return self.frames()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LiveSource(Source):
    """An unbounded source whose clock starts when it is opened.

    While the device is unavailable, it yields empty frames that have an `error_message`.

    Args:
        report: Receives each error message once, when it changes.
    """

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._start_time = time.perf_counter()

    def _get_elapsed_seconds(self) -> float:
        return time.perf_counter() - self._start_time

    @abstractmethod
    def _poll_frame(self) -> "Frame | str | None":
        """Wait for a frame for about `POLL_TIMEOUT_SECONDS`.

        Returns:
            A frame, an error message, or None if there is no frame but no error yet either.
        """

    def _create_error_frame(self, error_message: str) -> "Frame":
        from capture.skeleton.frame import Frame

        seconds = self._get_elapsed_seconds()
        return Frame(seconds, (), self.info.layout, self.info.depth, error_message=error_message)

    def frames(self, start: float = 0.0) -> Iterator["Frame"]:
        """Yield frames indefinitely, with strictly increasing timestamps. `start` is ignored."""
        last_time = -1.0
        last_error_message = ""
        while True:
            result = self._poll_frame()
            if isinstance(result, str):
                if result != last_error_message:
                    self._report(result)
                result = self._create_error_frame(result)
            if result is not None:
                last_time = max(result.time, last_time + _MIN_FRAME_INTERVAL_SECONDS)
                last_error_message = result.error_message
                yield replace(result, time=last_time)
