"""The worker that runs the recognizer and feeds the outputs."""

import gc
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from app.outputs.base import Output
from app.runtime.messages import (
    DeviceFallback,
    FrameResult,
    MessageQueue,
    ModelLoaded,
    OutputFailed,
    WorkerOperation,
)
from app.runtime.torch_import import install_torch_import_hook
from app.runtime.worker import QueueWorker, report_errors
from capture.errors import KinegraphError
from capture.skeleton.frame import Frame
from capture.sources.replay import ScheduledFrame
from recognition.events import Update
from recognition.preprocessing.settings import Preprocessing
from recognition.streaming.spotting import Spotting

if TYPE_CHECKING:
    from recognition.model import Model
    from recognition.streaming.recognizer import Recognizer

logger = logging.getLogger(__name__)

_MAX_QUEUED_FRAMES = 256
_MAX_FRAME_AGE_SECONDS = 0.1  # If the oldest frame is older, the worker skips to the newest.


class RecognitionWorker(QueueWorker):
    """Recognizes queued frames, skipping frames when it falls behind.

    Model and output changes take priority over frames. An error in one change or one frame is
    reported and does not end the thread.
    """

    def __init__(self, device: str, messages: MessageQueue) -> None:
        super().__init__("recognition", messages, WorkerOperation.RECOGNIZING, daemon=True)
        install_torch_import_hook()
        self.recognizer: Recognizer | None = None
        self.preprocessing: Preprocessing | None = None
        """Overrides the model's preprocessing settings."""
        self.spotting: tuple[Model, Spotting] | None = None
        """Event detection settings, and the model whose actions they name."""
        self.source_name = ""
        """Assigned to `Output.source`."""
        self.image_size: tuple[float, float] | None = None
        """`SourceInfo.image_size` of the source."""
        self.read_preceding_frames: Callable[[ScheduledFrame], Sequence[Frame]] = lambda _: ()
        """Returns unplayed frames that lead up to the first frame of a run, oldest first."""
        self.skipped_frame_count = 0
        self._device = device
        self._frames: deque[ScheduledFrame] = deque(maxlen=_MAX_QUEUED_FRAMES)
        self._outputs: list[Output] = []
        self._run_id: int | None = None

    @property
    def queued_frame_count(self) -> int:
        """The number of frames that await recognition."""
        return len(self._frames)

    def enqueue_frame(self, scheduled: ScheduledFrame) -> None:
        """Queue a frame for recognition. A full queue drops its oldest frame."""
        self._frames.append(scheduled)
        self._wakeup.set()

    def load_model(self, path: Path | None) -> None:
        """Switch to the model at `path` (None: the shipped one). On error, keep the current one."""
        self.submit_task(partial(self._switch_model, path))

    def attach_output(self, output: Output) -> None:
        """Pass all further results to `output`. The worker closes it on detach or exit."""
        self.submit_task(partial(self._outputs.append, output))

    def detach_output(self, output: Output) -> None:
        """Stop passing results to `output` and close it."""
        self.submit_task(partial(self._close_output, output))

    def _handle_idle(self) -> None:
        if not self._frames:
            super()._handle_idle()
            return
        with report_errors(self._messages.put, WorkerOperation.RECOGNIZING):
            self._recognize_frame(self._pop_frame())

    def _handle_exit(self, succeeded: bool) -> None:
        for output in list(self._outputs):
            self._close_output(output)

    def _switch_model(self, path: Path | None) -> None:
        with report_errors(self._messages.put, WorkerOperation.LOADING_MODEL):
            self._create_recognizer(path)

    def _create_recognizer(self, path: Path | None) -> None:
        # Imported here so that the window appears before ONNX Runtime has loaded.
        from recognition.model import open_model
        from recognition.streaming.recognizer import Recognizer

        recognizer = Recognizer(
            open_model(path), device=self._device, report=self._post_fallback, realtime=True
        )
        self.recognizer = recognizer
        if not gc.get_freeze_count():
            # Otherwise each full collection traverses all modules' objects and stalls rendering.
            gc.freeze()
        logger.debug("Loaded model %s on %s", path or "shipped", recognizer.device)
        model = recognizer.model
        self._messages.put(ModelLoaded(path, model, recognizer.device, _count_graph_layers(model)))

    def _post_fallback(self, message: str) -> None:
        self._messages.put(DeviceFallback(message))

    def _pop_frame(self) -> ScheduledFrame:
        scheduled = self._frames.popleft()
        if time.perf_counter() - scheduled.due_time > _MAX_FRAME_AGE_SECONDS:
            while self._frames:
                scheduled = self._frames.popleft()
                self.skipped_frame_count += 1
        return scheduled

    def _recognize_frame(self, scheduled: ScheduledFrame) -> None:
        if (recognizer := self.recognizer) is None:
            return
        self._apply_settings(recognizer)
        if scheduled.run_id != self._run_id:
            self._run_id = scheduled.run_id
            recognizer.finish()  # Discards its events: an action interrupted by a seek is not one.
            if not self._frames:  # Otherwise playback continues, or another seek has followed.
                for frame in self.read_preceding_frames(scheduled):
                    recognizer.update(frame)  # Their events precede the run and are discarded.
        update = recognizer.update(scheduled.frame)
        if scheduled.is_last:
            update = replace(update, events=update.events + recognizer.finish())
        latency = time.perf_counter() - scheduled.due_time
        self._messages.put(FrameResult(scheduled, update, latency))
        self._write_outputs(scheduled.frame, update)

    def _apply_settings(self, recognizer: "Recognizer") -> None:
        recognizer.preprocessing = self.preprocessing or recognizer.model.preprocessing
        recognizer.set_image_size(self.image_size)
        model, spotting = self.spotting or (None, recognizer.spotting)
        if model is recognizer.model and spotting is not recognizer.spotting:
            recognizer.spotting = spotting

    def _write_outputs(self, frame: Frame, update: Update) -> None:
        for output in list(self._outputs):
            try:
                output.source = self.source_name
                output.add(frame, update)
            except KinegraphError as error:
                self._messages.put(OutputFailed(output, str(error)))
                self._close_output(output)

    def _close_output(self, output: Output) -> None:
        if output in self._outputs:
            self._outputs.remove(output)
            with report_errors(self._messages.put, WorkerOperation.WRITING_OUTPUTS):
                output.close()


def _count_graph_layers(model: "Model") -> int:
    """Count the layers that have a graph. The default architecture's network is not built."""
    if model.shape.spec.caches_frames:
        return len(model.shape.graph_layers)
    return len(model.network.adjacency_hooks)
