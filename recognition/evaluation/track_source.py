"""A track as a finite source, which the recognizer processes in batches of frames."""

from collections.abc import Iterator

from capture.skeleton.frame import Frame
from capture.source import Source, SourceInfo
from recognition.tracks import Track


class TrackSource(Source):
    """Yields the frames of `track`, which must have at least one."""

    def __init__(self, track: Track) -> None:
        self._track = track
        span = (track.times.item(0), track.times.item(-1))
        self.info = SourceInfo("track", "A track", track.layout, track.depth, span)

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        """Yield the frames at or after `start` seconds."""
        return (frame for frame in self._track.iter_frames() if frame.time >= start)
