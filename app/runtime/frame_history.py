"""Access to the frames that precede the displayed one, for the inspector and paused seeks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING

from app.runtime.source_worker import SourceWorker
from capture.skeleton.frame import Frame
from capture.source import Source
from capture.sources.factory import open_source
from capture.sources.replay import ScheduledFrame

if TYPE_CHECKING:
    from recognition.inspection.inspector import Inspector
    from recognition.inspection.results import Inspection
    from recognition.inspection.surgery import Surgery

_START_TOLERANCE_SECONDS = 0.5  # Played frames suffice if they start at most this much too late.
_PRECEDING_SECONDS = 3.0


class FrameHistory:
    """Provides the frames leading up to the newest frame of a source. Not thread-safe."""

    def __init__(self, worker: SourceWorker) -> None:
        self.info = worker.replay.source.info
        self._worker = worker
        self._reopened_source: Source | None = None

    @property
    def is_paused(self) -> bool:
        """Whether playback is paused."""
        return self._worker.replay.paused

    def read_frames(self, recent_frames: Sequence[ScheduledFrame], seconds: float) -> list[Frame]:
        """Return the frames of the last `seconds`, without images.

        They come from `recent_frames`, except after a seek while paused: the preceding frames were
        not played then, so they are read from a second instance of the source.
        """
        newest = recent_frames[-1]
        start_time = newest.frame.time - seconds
        played_frames = [
            scheduled.frame
            for scheduled in recent_frames
            if scheduled.run_id == newest.run_id and scheduled.frame.time >= start_time
        ]
        if self.info.span is None or not self.is_paused:
            return played_frames
        if played_frames[0].time <= max(start_time + _START_TOLERANCE_SECONDS, self.info.span[0]):
            return played_frames
        if self._reopened_source is None:
            options = replace(self._worker.options, report=lambda _: None)
            self._reopened_source = open_source(self._worker.name, options)
        frames = self._reopened_source.frames(start_time)
        frames = takewhile(lambda frame: frame.time <= newest.frame.time, frames)
        return [replace(frame, image=None) for frame in frames]

    def read_preceding_frames(self, scheduled: ScheduledFrame) -> list[Frame]:
        """Return the frames before `scheduled`, reduced to its people, if playback is paused.

        A single frame has no motion, so the recognizer needs them after a seek while paused.
        """
        if not self.is_paused:
            return []
        person_ids = {person.id for person in scheduled.frame.people}
        return [
            replace(frame, people=tuple(item for item in frame.people if item.id in person_ids))
            for frame in self.read_frames([scheduled], _PRECEDING_SECONDS)
            if frame.time < scheduled.frame.time
        ]


def inspect_recent_frames(
    inspectors: "Sequence[Inspector]",
    history: FrameHistory,
    recent_frames: Sequence[ScheduledFrame],
    person_id: int | None,
    surgery: "Surgery",
) -> "list[Inspection]":
    """Inspect one person's latest movement with each inspector.

    Args:
        inspectors: One inspector per model.
        history: The frame history of the current source.
        recent_frames: The most recently played frames, oldest first. Must not be empty.
        person_id: The person to inspect. If None or not in view, the inspector selects one.
        surgery: Ablations, applied to the first inspection only.

    Returns:
        One inspection per inspector, or an empty list if nobody is in view.
    """
    from recognition.inspection.inspector import LOOKBACK_SECONDS

    frames = history.read_frames(recent_frames, LOOKBACK_SECONDS)
    if not frames or all(person.id != person_id for person in frames[-1].people):
        person_id = None
    inspections: list[Inspection] = []
    for inspector in inspectors:
        if track := inspector.find_track(frames, history.info, person_id):
            ablation = None if inspections else surgery
            inspections.append(inspector.inspect_track(track, ablation, history.info.name))
    return inspections
