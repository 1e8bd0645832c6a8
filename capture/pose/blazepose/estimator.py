"""The multi-person BlazePose estimators, for single images and for recordings."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from capture.pose.blazepose import weights
from capture.pose.blazepose.body_tracker import BodyTracker
from capture.pose.blazepose.detector import Detector
from capture.pose.blazepose.image_window import ImageWindow
from capture.pose.blazepose.landmarks import LandmarkNetwork
from capture.pose.blazepose.lookahead import LOOKAHEAD_SECONDS, LandmarkLookahead
from capture.pose.blazepose.search import PersonSearch
from capture.skeleton.frame import ImageArray, Person
from capture.skeleton.layouts import BLAZEPOSE
from capture.source import SourceOptions
from capture.threads import select_thread_count


class BlazePose:
    """Estimates the poses in each image as it arrives, with all threads on one inference."""

    title = "BlazePose"
    layout = BLAZEPOSE
    depth = True

    def __init__(self, options: SourceOptions, interpreter_count: int = 1) -> None:
        directory = weights.ensure_weights(options.weights, options.report)
        self._detector = Detector(directory / weights.DETECTOR_FILENAME, interpreter_count)
        self._landmark_network = LandmarkNetwork(
            directory / weights.LANDMARKS_FILENAME, interpreter_count
        )
        self._skips_unchanged = not options.every_frame
        self.reset_state()

    def reset_state(self) -> None:
        """Discard all tracks, and restart the search schedule."""
        search = PersonSearch(self._detector, self._skips_unchanged)
        self._tracker = BodyTracker(search, self._landmark_network)

    def estimate_poses(self, time: float, image: ImageArray) -> list[Person]:
        """Return the people in an RGB image taken at `time` seconds, with `pixels` but no IDs."""
        return self._tracker.estimate_poses(time, image)


class RecordingBlazePose(BlazePose):
    """Reads ahead in a recording, to run one inference per thread and interpolate between them."""

    def __init__(self, options: SourceOptions) -> None:
        self._thread_count = select_thread_count()
        super().__init__(options, interpreter_count=self._thread_count)

    def estimate_recording(
        self, timed_images: Iterable[tuple[float, ImageArray]]
    ) -> Iterator[tuple[float, ImageArray, list[Person]]]:
        """Yield each time and RGB image with its people. The thread count does not affect them."""
        executor = ThreadPoolExecutor(self._thread_count, "blazepose")
        window = ImageWindow(LOOKAHEAD_SECONDS)
        tracker = BodyTracker(
            PersonSearch(self._detector, self._skips_unchanged, executor),
            self._landmark_network,
            LandmarkLookahead(self._landmark_network, window, executor),
        )
        try:
            for time, image in window.iter_images(timed_images):
                yield time, image, tracker.estimate_poses(time, image)
        finally:
            # Without waiting: the garbage collector can close a generator on a worker thread.
            executor.shutdown(wait=False, cancel_futures=True)
