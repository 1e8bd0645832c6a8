"""Messages from the workers to the GUI thread."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from app.outputs.base import Output
    from app.runtime.recording_worker import RecordingWorker
    from app.runtime.source_worker import SourceWorker
    from app.runtime.video_worker import VideoWorker
    from capture.errors import KinegraphError
    from capture.sources.replay import ScheduledFrame
    from recognition.events import Update
    from recognition.model import Model


class WorkerOperation(StrEnum):
    """What a worker was doing when an error occurred. The values appear in error messages."""

    OPENING_SOURCE = "opening the source"
    PLAYING_SOURCE = "playing the source"
    LOADING_MODEL = "loading the model"
    RECOGNIZING = "recognizing"
    WRITING_OUTPUTS = "writing results"
    RECORDING = "recording"
    WRITING_VIDEO = "writing the video"
    EXPORTING = "exporting"
    TRAINING = "training"


@dataclass(frozen=True)
class SourceOpened:
    """A source is open and ready for playback."""

    worker: "SourceWorker"


@dataclass(frozen=True)
class ModelLoaded:
    """A model is now in use. `path` is None for the shipped model."""

    path: Path | None
    model: "Model"
    device: str
    graph_layer_count: int


@dataclass(frozen=True)
class DeviceFallback:
    """Inference failed on the GPU and continues on the CPU."""

    message: str


@dataclass(frozen=True)
class FrameResult:
    """The recognition result of one frame."""

    scheduled: "ScheduledFrame"
    update: "Update"
    latency: float
    """Seconds from the frame's due time to this result."""


@dataclass(frozen=True)
class StatusMessage:
    """A status report from a source, such as download progress or a skipped file."""

    message: str
    is_opening: bool


@dataclass(frozen=True)
class RecordingClosed:
    """A session file was closed, because the recording was stopped or writing failed."""

    worker: "RecordingWorker"
    path: Path
    is_saved: bool
    """If False, a preceding WorkerError gives the cause, and the file is missing or incomplete."""


@dataclass(frozen=True)
class VideoClosed:
    """A video file was closed. If `is_saved` is False, a preceding WorkerError gives the cause."""

    worker: "VideoWorker"
    path: Path
    is_saved: bool


@dataclass(frozen=True)
class OutputFailed:
    """An output raised an error and was detached."""

    output: "Output"
    message: str


@dataclass(frozen=True)
class WorkerError:
    """A worker raised an exception. The other workers keep running."""

    message: str
    activity: WorkerOperation
    cause: "KinegraphError | None" = field(default=None, compare=False)
    """The exception, unless it was unexpected."""


Message = (
    SourceOpened
    | ModelLoaded
    | DeviceFallback
    | FrameResult
    | StatusMessage
    | RecordingClosed
    | VideoClosed
    | OutputFailed
    | WorkerError
)
MessageQueue = SimpleQueue[Message]
