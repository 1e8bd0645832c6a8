"""A viewport that plays one session, independently of the live pipeline."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QHideEvent

from app.gui.live.viewport import Viewport
from app.gui.tasks import TaskRunner
from app.rendering.scene import DisplayFrame
from capture.errors import FileError
from capture.formats.session import Session
from capture.formats.video_link import find_video
from capture.skeleton.frame import Frame
from capture.sources.replay import ScheduledFrame
from capture.sources.wrappers import attach_video

if TYPE_CHECKING:
    from capture.video.preview import VideoPreview

_PLAYBACK_INTERVAL_MS = 15
_MAX_READ_AHEAD_SECONDS = 0.15  # This near, decoding on is faster than from a key frame.
_MAX_LAG_SECONDS = 2.0  # Further behind, playback seeks instead of decoding every image.
_REFINE_DELAY_MS = 200  # The time after a seek at which the original image replaces the preview.


def _read_original_frame(path: Path, time: float) -> Frame | None:
    with suppress(FileError), attach_video(Session(path), path) as source:
        return next(source.frames(time), None)
    return None


class SessionViewer(Viewport):
    """Seeks, steps and plays through a session file.

    A seek in a large video decodes up to hundreds of images. After `start_preview`, it shows a
    low-resolution image instead, until a worker thread has decoded the original. Where the
    preview is not built yet, it shows only the skeletons until then.

    Attributes:
        session: The open session, or None.
        time: Time of the displayed frame, in seconds.
        preview: The low-resolution copy of the session's video, or None.
    """

    time_changed = Signal(float)
    playing_changed = Signal(bool)
    playback_finished = Signal()

    def __init__(self, tasks: TaskRunner, hint: str) -> None:
        super().__init__()
        self.scene.hint = hint
        self.time = 0.0
        self.session: Session | None = None
        self.preview: VideoPreview | None = None
        self._path: Path | None = None
        self._preview_cancel_event = threading.Event()
        self._has_preview_image = False
        self._is_refining = False
        self._refine_timer = QTimer(self, singleShot=True)
        self._refine_timer.timeout.connect(self._request_original_image)
        self._tasks = tasks
        self._frames: Iterator[Frame] | None = None  # None if it must be sought again.
        self._speed = 1.0
        self._clock_origin = 0.0  # The `perf_counter` value at session time 0.
        self._end_time = math.inf
        self._timer = QTimer(self, interval=_PLAYBACK_INTERVAL_MS)
        self._timer.timeout.connect(self._advance_playback)

    @property
    def is_playing(self) -> bool:
        """Whether playback is running."""
        return self._timer.isActive()

    @property
    def span(self) -> tuple[float, float]:
        """The times of the first and last frame in seconds, or zeros without a session."""
        return (self.session.info.span if self.session else None) or (0.0, 0.0)

    def open_session(self, path: Path | None, start: float = 0.0) -> None:
        """Close the current session, and show `path` at `start` seconds unless it is None."""
        self.pause_playback()
        if self.session:
            self.session.close()
        self.session = None
        self._frames = None
        self._has_preview_image = False
        if path != self._path:
            self._preview_cancel_event.set()
            self.preview = None
        self._path = path
        self.show_frame(None)
        if path:
            self.session = Session(path)
            self._source = attach_video(self.session, path)
            self.seek_to(start)

    def start_preview(self) -> None:
        """Build the preview of the open session's video in a worker thread, unless it exists."""
        if self.preview or not (self.session and self._path):
            return
        link = self.session.video_link
        if video_path := find_video(self._path, link):
            from capture.video.preview import VideoPreview  # PyAV and OpenCV are slow to load.

            self.preview = VideoPreview(video_path, link.fps if link else None)
            self._preview_cancel_event = threading.Event()
            task = partial(self.preview.build_preview, self._preview_cancel_event.is_set)
            self._tasks.submit_task(task, lambda _: None)

    def seek_to(self, seconds: float) -> None:
        """Show the frame at `seconds`, or the last frame if that is past the end."""
        if self.session:
            target_time = min(seconds, self.span[1])
            with self._tasks.report_errors():
                frame = None
                if 0 < target_time - self.time <= _MAX_READ_AHEAD_SECONDS:
                    frame = self._read_frame(target_time)
                self.scene.skeleton_only = not frame and self._is_preview_pending(target_time)
                preview_frame = None if frame else self._read_preview_frame(target_time)
                if preview_frame:
                    self._frames = None
                    self._refine_timer.start(0 if self.scene.skeleton_only else _REFINE_DELAY_MS)
                elif frame is None:
                    self._frames = self._source.frames(target_time)
                    frame = next(self._frames, None)
                self._has_preview_image = preview_frame is not None
                self._show_session_frame(preview_frame or frame)
                self._reset_clock()

    def step_frames(self, frame_offset: int) -> None:
        """Pause, and move by `frame_offset` frames."""
        self.pause_playback()
        if self.session:
            if self._frames is None and self._is_preview_pending(self.time):
                self._frames = self._source.frames(self.time)  # Further steps then decode on.
            self.seek_to(self.session.get_time_at_offset(self.time, frame_offset))

    def start_playback(self, end_time: float = math.inf) -> None:
        """Play from the displayed frame to `end_time`, in session seconds."""
        self._end_time = end_time
        self._timer.start()
        if self._frames is None:
            self.seek_to(self.time)  # Playback continues from the original video.
        self._reset_clock()
        self.playing_changed.emit(True)

    def pause_playback(self) -> None:
        """Stop at the displayed frame."""
        self._timer.stop()
        self.playing_changed.emit(False)

    def toggle_playback(self) -> None:
        """Pause or play. At the last frame, playback restarts from the first."""
        if self.is_playing:
            self.pause_playback()
            return
        if self.time >= self.span[1]:
            self.seek_to(self.span[0])
        self.start_playback()

    def set_speed(self, speed: float) -> None:
        """Set the session seconds that are played per second."""
        self._speed = speed
        self._reset_clock()

    def hideEvent(self, event: QHideEvent) -> None:
        """Pause when hidden."""
        self.pause_playback()

    def _reset_clock(self) -> None:
        self._clock_origin = time.perf_counter() - self.time / self._speed

    def _read_preview_frame(self, min_time: float) -> Frame | None:
        if self.preview and self.session and not self.is_playing:
            frame = next(self.session.frames(min_time), None)
            if frame and self.scene.skeleton_only and (displayed := self.scene.display_frame):
                return replace(frame, image=displayed.frame.image)  # Only its size is used.
            if frame and (image := self.preview.read_image(frame.time)) is not None:
                return replace(frame, image=image)
        return None

    def _is_preview_pending(self, time: float) -> bool:
        """Return whether a seek would use the preview, but that has not reached `time` yet."""
        end_time = self.preview.end_time if self.preview else -math.inf
        is_displaying = self.scene.display_frame is not None
        return -math.inf < end_time < time and is_displaying and not self.is_playing

    def _request_original_image(self) -> None:
        if self._path and self._has_preview_image and not self._is_refining:
            self._is_refining = True
            self._tasks.submit_task(
                partial(_read_original_frame, self._path, self.time),
                partial(self._show_original_image, self._path, self.time),
            )

    def _show_original_image(self, path: Path, time: float, original: Frame | None) -> None:
        self._is_refining = False
        display_frame = self.scene.display_frame
        if (path, time) != (self._path, self.time):
            self._refine_timer.start()
        elif original and display_frame and self._has_preview_image:
            self._has_preview_image = False
            self.scene.skeleton_only = False
            self._show_session_frame(replace(display_frame.frame, image=original.image))

    def _advance_playback(self) -> None:
        target_time = min((time.perf_counter() - self._clock_origin) * self._speed, self._end_time)
        if self.time >= target_time:
            return
        frame = None
        with self._tasks.report_errors():
            if target_time - self.time > _MAX_LAG_SECONDS:
                self._frames = self._source.frames(target_time)
            frame = self._read_frame(target_time)
        self._show_session_frame(frame)
        if frame is None and self.time < self.span[1] <= target_time:
            self.seek_to(self.span[1])
        if frame is None or frame.time >= self._end_time:
            self.pause_playback()
            self.playback_finished.emit()

    def _read_frame(self, min_time: float) -> Frame | None:
        return next((frame for frame in self._frames or () if frame.time >= min_time), None)

    def _show_session_frame(self, frame: Frame | None) -> None:
        if frame:
            self.time = frame.time
            scheduled = ScheduledFrame(frame, due_time=0.0, run_id=0, is_last=False)
            self.show_frame(DisplayFrame(scheduled, frame.people, frame.people))
            self.time_changed.emit(frame.time)
