"""The pose estimator interface, its factory, and pose estimation with tracking."""

import logging
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Protocol, runtime_checkable

from capture.skeleton.frame import Frame, ImageArray, Person
from capture.skeleton.layouts import Layout
from capture.source import SourceOptions
from capture.tracking.tracker import Tracker

logger = logging.getLogger(__name__)


class Estimator(Protocol):
    """A multi-person pose estimator.

    Attributes:
        title: Display name.
        layout: Joint layout of the results.
        depth: Whether the results have a z coordinate.
    """

    title: str
    layout: Layout
    depth: bool

    def estimate_poses(self, time: float, image: ImageArray) -> list[Person]:
        """Return the people in an RGB image taken at `time` seconds, with `pixels` but no IDs."""

    def reset_state(self) -> None:
        """Discard the state from previous images."""


@runtime_checkable
class RecordingEstimator(Protocol):
    """An estimator that is faster when it can read ahead."""

    def estimate_recording(
        self, timed_images: Iterable[tuple[float, ImageArray]]
    ) -> Iterator[tuple[float, ImageArray, list[Person]]]:
        """Yield each time and RGB image with its people, which have `pixels` but no IDs."""


def create_estimator(options: SourceOptions, is_recording: bool = False) -> Estimator:
    """Create the estimator that `options.pose` names, importing only its own libraries.

    Args:
        options: Select and configure the estimator.
        is_recording: Whether the estimator is for `PoseTracker.process_recording`.
    """
    logger.debug("Creating pose estimator %r with weights %s", options.pose, options.weights)
    if options.pose == "blazepose":
        from capture.pose.blazepose.estimator import BlazePose, RecordingBlazePose

        reads_ahead = is_recording and not options.every_frame
        return RecordingBlazePose(options) if reads_ahead else BlazePose(options)
    from capture.pose.openpose.estimator import OpenPose

    return OpenPose(options)


class PoseTracker:
    """Converts one continuous sequence of images to frames with stable person IDs."""

    def __init__(self, estimator: Estimator) -> None:
        estimator.reset_state()
        self._estimator = estimator
        self._tracker = Tracker()

    def process_image(self, time: float, image: ImageArray) -> Frame:
        """Return the frame for an RGB image taken at `time` seconds."""
        return self._create_frame(time, image, self._estimator.estimate_poses(time, image))

    def process_recording(
        self, timed_images: Iterable[tuple[float, ImageArray]]
    ) -> Iterator[Frame]:
        """Yield the frame for each time and RGB image. `timed_images` may be read ahead."""
        if isinstance(self._estimator, RecordingEstimator):
            return starmap(self._create_frame, self._estimator.estimate_recording(timed_images))
        return starmap(self.process_image, timed_images)

    def _create_frame(self, time: float, image: ImageArray, detections: list[Person]) -> Frame:
        people = self._tracker.assign_ids(time, detections)
        return Frame(time, people, self._estimator.layout, self._estimator.depth, image)
