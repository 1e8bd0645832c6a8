"""Sources that run a pose estimator on a video, a directory of images or a camera."""

from collections.abc import Callable, Iterator
from pathlib import Path

from capture.address import redact_address
from capture.pose.estimator import PoseTracker, create_estimator
from capture.skeleton.frame import Frame
from capture.source import POLL_TIMEOUT_SECONDS, LiveSource, Source, SourceInfo, SourceOptions
from capture.video.camera import Camera, find_camera
from capture.video.grabber import ImageGrabber
from capture.video.image_reader import ImageDirectoryReader
from capture.video.network_camera import NetworkCamera
from capture.video.reader import VideoReader

STALL_SECONDS = 1.0
"""Time without images after which a camera counts as stalled."""


class VideoSource(Source):
    """Gives poses for every image of a video file or a directory, so that it is reproducible."""

    def __init__(self, path: Path, options: SourceOptions) -> None:
        is_directory = path.is_dir()
        reader_type = ImageDirectoryReader if is_directory else VideoReader
        self._reader = reader_type(path, options.fps, options.report)
        self._estimator = create_estimator(options, is_recording=True)
        self.info = SourceInfo(
            path.resolve().name if is_directory else path.name,
            f"{'Images' if is_directory else 'Video'}, {self._estimator.title}",
            self._estimator.layout,
            self._estimator.depth,
            span=(0.0, self._reader.last_time),
            video_path=None if is_directory or options.fps else path,
        )

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        """Yield one frame per image from `start` seconds on."""
        yield from PoseTracker(self._estimator).process_recording(self._reader.read_images(start))


class _CameraSource(LiveSource):
    """Estimates poses in the latest camera image, and drops the images that arrive meanwhile.

    Args:
        name: The source's name.
        title: The camera's name in messages.
        open_camera: Called once the estimator is loaded.
        options: Select the estimator.
    """

    def __init__(
        self, name: str, title: str, open_camera: Callable[[], ImageGrabber], options: SourceOptions
    ) -> None:
        estimator = create_estimator(options)
        super().__init__(options.report)
        description = f"{title}, {estimator.title}"
        self.info = SourceInfo(name, description, estimator.layout, estimator.depth)
        self._stall_message = (
            f"The camera {title!r} has stopped; it resumes when it is reconnected."
        )
        self._pose_tracker = PoseTracker(estimator)
        self._camera = open_camera()
        self._last_frame_time = self._get_elapsed_seconds()

    def close(self) -> None:
        """Release the camera."""
        self._camera.close()

    def _poll_frame(self) -> Frame | str | None:
        latest = self._camera.read_latest(POLL_TIMEOUT_SECONDS)
        if latest is None:
            is_stalled = self._get_elapsed_seconds() - self._last_frame_time > STALL_SECONDS
            return self._stall_message if is_stalled else None
        capture_time, image = latest
        frame = self._pose_tracker.process_image(capture_time - self._start_time, image)
        self._last_frame_time = self._get_elapsed_seconds()
        return frame


class WebcamSource(_CameraSource):
    """The connected camera that matches `query`, as in `find_camera`."""

    def __init__(self, query: str, options: SourceOptions) -> None:
        info = find_camera(query)
        super().__init__(f"webcam:{info.device_index}", info.name, lambda: Camera(info), options)


class NetworkCameraSource(_CameraSource):
    """The IP camera at an RTSP or HTTP `address`. Its metadata has only the redacted address."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        name = redact_address(address)
        super().__init__(name, name, lambda: NetworkCamera(address), options)
