"""Video decoding with PyAV, which gives exact timestamps and reads files that crash OpenCV."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, compress, count, islice, pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from capture.errors import FormatError, wrap_file_errors
from capture.skeleton.frame import ImageArray
from capture.video.display import MAX_PIXEL_COUNT, convert_to_display_image

logger = logging.getLogger(__name__)

DEFAULT_FPS = 30
TIME_TOLERANCE_SECONDS = 1e-6

# A seek can end after its target: MPEG streams have no index, and that of AVI can be inexact.
# It is then repeated with the next margin, and finally the file is decoded from its beginning.
_SEEK_MARGINS_SECONDS = (0.0, 2.0, 12.0, 60.0)
_SKIP_MARGIN_SECONDS = 0.5  # AVI's timestamps are in the order of decoding, not of display.
_PROBE_PACKET_COUNT = 600


class VideoReader:
    """Decodes a video file to RGB images as a player shows them, timed from its first image.

    Attributes:
        last_time: Time of the last image, in seconds.
    """

    def __init__(self, path: Path, fps: float | None, report: Callable[[str], None]) -> None:
        """Validate the file and read its timing.

        Args:
            path: The video file.
            fps: Overrides a wrong frame rate in the file by scaling all timestamps.
            report: Receives a warning when corrupt frames are skipped.
        """
        self._path = path
        self._report = report
        with _open_stream(path) as (container, stream):
            first_frame = _decode_first_frame(container, stream)
            self._first_timestamp = first_frame.time or 0.0
            file_fps = float(stream.average_rate or stream.guessed_rate or DEFAULT_FPS)
            self._frame_interval = 1 / file_fps
            self._time_scale = 1 / (fps * self._frame_interval) if fps else 1.0
        self.last_time = max(0.0, self._read_last_time()) * self._time_scale
        logger.debug("Opened %s: %s, %g fps, %g s", path, first_frame, file_fps, self.last_time)

    def read_images(
        self, start: float = 0.0, scale: float = 1.0
    ) -> Iterator[tuple[float, ImageArray]]:
        """Yield the time in seconds and the RGB image of each frame from `start` seconds on.

        The images are resized by the factor `scale`.
        """
        with self._open_frames(start / self._time_scale) as (stream, frames):
            time = -self._frame_interval
            reformatter = VideoReformatter()
            for frame in frames:
                # A missing or non-increasing timestamp advances the time by one frame interval.
                timestamp = time if frame.time is None else frame.time - self._first_timestamp
                time = timestamp if timestamp > time else time + self._frame_interval
                if time * self._time_scale >= start - TIME_TOLERANCE_SECONDS:
                    image = convert_to_display_image(
                        frame, stream.sample_aspect_ratio, scale, reformatter
                    )
                    yield time * self._time_scale, image

    def read_key_frame_interval(self) -> int:
        """Return the most frames from one key frame to the next, near the start of the video."""
        with _open_stream(self._path) as (container, stream):
            packets = (packet for packet in container.demux(stream) if packet.size)
            is_key_frame = [packet.is_keyframe for packet in islice(packets, _PROBE_PACKET_COUNT)]
        indices = [0, *compress(count(), is_key_frame), len(is_key_frame)]
        return max(after - before for before, after in pairwise(indices))

    @contextmanager
    def _open_frames(self, start: float) -> Iterator[tuple[VideoStream, Iterator[VideoFrame]]]:
        """Decode from a key frame at or before `start`, in unscaled seconds."""
        target = self._first_timestamp + start
        for margin in (margin for margin in _SEEK_MARGINS_SECONDS if margin < start):
            with _open_stream(self._path) as (container, stream):
                if not _seek_stream(container, stream, target - margin):
                    break
                frames = self._decode_frames(container, stream, target)
                key_frame = next((frame for frame in frames if frame.key_frame), None)
                if key_frame and key_frame.time is not None and key_frame.time <= target:
                    yield stream, chain([key_frame], frames)
                    return
        with _open_stream(self._path) as (container, stream):
            # Without seeking, the times may have to be counted from every frame.
            yield stream, self._decode_frames(container, stream, -math.inf)

    def _read_last_time(self) -> float:
        """Return the unscaled time of the last image in seconds."""
        with _open_stream(self._path) as (container, stream):
            if stream.duration and stream.time_base:
                end = float(((stream.start_time or 0) + stream.duration) * stream.time_base)
                return end - self._first_timestamp - self._frame_interval
            # The container's duration includes the audio, and in Matroska also the start time.
            # Browsers and interrupted recorders write none.
            if container.duration:
                _seek_stream(container, stream, container.duration / av.time_base)
            return self._scan_last_time(container, stream)

    def _scan_last_time(self, container: InputContainer, stream: VideoStream) -> float:
        """Return the unscaled time of the last image, from the remaining packets."""
        timestamps = [packet.pts for packet in container.demux(stream) if packet.size]
        known_timestamps = [timestamp for timestamp in timestamps if timestamp is not None]
        if known_timestamps and stream.time_base:
            return float(max(known_timestamps) * stream.time_base) - self._first_timestamp
        return (len(timestamps) - 1) * self._frame_interval

    def _decode_frames(
        self, container: InputContainer, stream: VideoStream, target: float
    ) -> Iterator[VideoFrame]:
        """Decode the packets, but skip non-reference frames before the timestamp `target`."""
        has_warned = False
        for packet in container.demux(stream):
            timestamp = math.inf if packet.pts is None else packet.pts * (stream.time_base or 0)
            is_skippable = timestamp < target - _SKIP_MARGIN_SECONDS
            stream.codec_context.skip_frame = "NONREF" if is_skippable else "DEFAULT"
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                if not has_warned:
                    self._report(f"{self._path}: corrupt video frames are skipped.")
                has_warned = True


def read_first_image(path: Path) -> ImageArray:
    """Return the RGB image of an image file, or the first one of a video."""
    with _open_stream(path) as (container, stream):
        frame = _decode_first_frame(container, stream)
        return convert_to_display_image(frame, stream.sample_aspect_ratio)


@contextmanager
def _open_stream(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    # With a file object and no allowed protocols, FFmpeg cannot interpret the file name,
    # or a playlist in the file, as a URL.
    options = {"protocol_whitelist": "none"}
    with wrap_file_errors(path), path.open("rb") as file:
        try:
            with av.open(file, "r", options=options) as container:
                if not container.streams.video:
                    raise FormatError("it contains no video stream")
                stream = container.streams.video[0]
                stream.codec_context.thread_type = "AUTO"
                width = stream.codec_context.width
                height = stream.codec_context.height
                if width * height > MAX_PIXEL_COUNT:
                    raise FormatError(f"its resolution of {width}x{height} is larger than 8K")
                yield container, stream
        except av.FFmpegError as error:
            raise FormatError("it is truncated, or not a video that FFmpeg can read") from error


def _decode_first_frame(container: InputContainer, stream: VideoStream) -> VideoFrame:
    frame = next(container.decode(stream), None)
    if frame is None:
        raise FormatError("it contains no video frames")
    return frame


def _seek_stream(container: InputContainer, stream: VideoStream, timestamp: float) -> bool:
    """Seek to about `timestamp` seconds on the file's clock, and return whether that succeeded."""
    if not stream.time_base:
        return False
    try:
        container.seek(int(timestamp / stream.time_base), stream=stream)
    except av.FFmpegError:
        return False
    return True
