"""Runs the inspector's computations as background tasks."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import QObject, Signal

from app.gui.tasks import TaskRunner
from app.runtime.frame_history import FrameHistory, inspect_recent_frames
from app.runtime.pipeline import Pipeline
from capture.errors import KinegraphError
from recognition.inspection.results import DeletionCurve, Inspection, InspectionCancelledError
from recognition.inspection.surgery import Surgery

if TYPE_CHECKING:
    from recognition.inspection.inspector import Inspector
    from recognition.inspection.mean_graphs import ClipGraphs
    from recognition.model import Model

ResultT = TypeVar("ResultT")

MISSING_MODEL_HINT = "Choose the model to compare with, under Model B…"

# The delay between inspections is also at least as long as the last inspection took, which leaves
# enough CPU time for recognition.
_MIN_DELAY_SECONDS = 0.06


@dataclass
class _ClipJob:
    """The state of one `collect_graphs` call. `message` is its progress or its error."""

    clips: "ClipGraphs | None" = None
    message: str = "Reading the recordings…"


class InspectorController(QObject):
    """Holds the inspector's results. Those of a previous model or source are discarded.

    Attributes:
        inspections: The result of the current model, followed by that of the comparison model.
        deletion_curve: The curve of the first inspection, if it was requested.
        seed_models: The models that form a consensus with the current one.
        is_loading: Whether inspectors are being created, which imports torch the first time.
    """

    changed = Signal()

    def __init__(self, parent: QObject, pipeline: Pipeline) -> None:
        super().__init__(parent)
        self.tasks = TaskRunner(self)
        self.surgery = Surgery()
        self.inspections: list[Inspection] = []
        self.deletion_curve: DeletionCurve | None = None
        self.seed_models: list[Model] = []
        self.is_loading = False
        self._pipeline = pipeline
        self._models: list[Model] = []  # The current model, and the comparison model if any.
        self._inspectors: list[Inspector] = []  # For `_models`, created on first use.
        self._channel: int | None = None
        self._frame_history: FrameHistory | None = None
        self._data_directory = ""
        self._clip_jobs: dict[int, _ClipJob] = {}  # By index in `_models`.
        self._is_inspecting = False
        self._is_surgery_pending = False
        self._last_request: object = None
        self._next_inspection_time = 0.0
        self._pending_callbacks: deque[Callable[[], None]] = deque()
        self._generation = 0

    def set_model(self, model: "Model") -> None:
        """Inspect `model`, and clear the ablations, the channel and the other models."""
        self.restart_inspection()
        self._models = [model]
        self._inspectors = []
        self._channel = None
        self.seed_models = []
        self.surgery = Surgery()
        self.reset_source(self._data_directory)

    def reset_source(self, data_directory: str = "") -> None:
        """Discard all results. Means are computed on `data_directory`, or else on the source."""
        worker = self._pipeline.source_worker
        self._frame_history = FrameHistory(worker) if worker else None
        self._data_directory = data_directory
        self.inspections = []
        self.deletion_curve = None
        self._clip_jobs = {}
        self._generation += 1
        self.is_loading = False
        self._pending_callbacks.clear()
        self.restart_inspection()
        self.changed.emit()

    def set_surgery(self, surgery: Surgery) -> None:
        """Apply `surgery` to the inspection that is shown, before any newer frame is inspected."""
        self.surgery = surgery
        self._is_surgery_pending = True
        self.restart_inspection()

    def set_channel(self, channel: int | None) -> None:
        """Show one channel of per-channel graphs, or their mean if `channel` is None."""
        if channel != self._channel:
            self._channel = channel
            self._clip_jobs = {}
            self.restart_inspection()

    def restart_inspection(self) -> None:
        """Cancel the running inspection, so that the next request starts without a delay."""
        for inspector in self._inspectors:
            inspector.cancel_event.set()
        self._last_request = None
        self._next_inspection_time = 0.0

    def load_comparison_model(self, path: Path) -> None:
        """Load the model at `path` in the background, to compare the current one with."""

        def store_model(models: "list[Model]") -> None:
            self.restart_inspection()
            self._models[1:] = models
            del self._inspectors[1:]
            self._clip_jobs.pop(1, None)

        self._submit_task(partial(_load_models, [path]), store_model)

    def load_seed_models(self, paths: Sequence[Path]) -> None:
        """Load the other models of a consensus in the background. No paths end the consensus."""

        def store_models(models: "list[Model]") -> None:
            self.seed_models = models
            self._clip_jobs.pop(0, None)

        self._submit_task(partial(_load_models, paths), store_models)

    def publish_results(self) -> None:
        """Store the results of completed tasks and emit `changed` for each.

        Results are deferred to this call so that repainting for them does not delay a frame.
        """
        while self._pending_callbacks:
            self._pending_callbacks.popleft()()
            self.changed.emit()

    def request_inspection(
        self, person_id: int | None, compare: bool = False, with_curve: bool = False
    ) -> None:
        """Inspect the newest frame, unless that is under way, it is too early, or nothing changed.

        Args:
            person_id: The person to inspect. With None, the inspector selects one.
            compare: Whether to run the comparison model too.
            with_curve: Whether to compute a deletion curve.
        """
        if self._is_inspecting or self.is_loading or not self._models:
            return
        if len(self._inspectors) < len(self._models):
            self._load_inspectors()
            return
        inspectors = self._inspectors[: 2 if compare else 1]
        surgery = Surgery() if compare or with_curve else self.surgery
        if self._is_surgery_pending and self.inspections:
            self._is_surgery_pending = False
            apply_surgery = partial(inspectors[0].apply_surgery, self.inspections[0], surgery)
            self._start_inspection(lambda: ([apply_surgery()], None))
            return
        history = self._frame_history
        recent_frames = self._pipeline.recent_frames.copy()  # The source's thread appends to it.
        if not (history and recent_frames) or time.perf_counter() < self._next_inspection_time:
            return
        preprocessing = self._pipeline.preprocessing
        position = (recent_frames[-1].run_id, recent_frames[-1].frame.time, history.is_paused)
        request = (position, person_id, surgery, compare, with_curve, preprocessing)
        if request == self._last_request:
            return
        self._last_request = request
        self._is_surgery_pending = False
        inspectors[0].model = replace(inspectors[0].model, preprocessing=preprocessing)

        def run_inspection() -> tuple[list[Inspection], DeletionCurve | None]:
            results = inspect_recent_frames(inspectors, history, recent_frames, person_id, surgery)
            if with_curve and results and results[0].graphs.layer_names:
                return results, inspectors[0].compute_deletion_curve(results[0])
            return results, None

        self._start_inspection(run_inspection)

    def request_clips(self, compare: bool) -> None:
        """Compute each clip's graphs, once per model and source.

        Args:
            compare: Whether to compute those of the comparison model too.
        """
        worker = self._pipeline.source_worker
        if not (self._data_directory or worker):
            return
        for index in range(min(len(self._models), 2 if compare else 1)):
            if index not in self._clip_jobs:
                self._start_clip_job(index)

    def get_clips(self, comparison: bool = False) -> "ClipGraphs":
        """Return the clips' graphs in the current model, or in the comparison model.

        Raises:
            KinegraphError: If they are not available. The message gives the reason or the progress.
        """
        job = self._clip_jobs.get(int(comparison))
        if job is None and comparison:
            raise KinegraphError(MISSING_MODEL_HINT)
        if job is None:
            raise KinegraphError("Means come from a recording's actions, or from Data…")
        if job.clips is None:
            raise KinegraphError(job.message)
        return job.clips

    def _load_inspectors(self) -> None:
        models = self._models.copy()

        def store_inspectors(inspectors: "list[Inspector]") -> None:
            self.is_loading = False
            if models == self._models:  # Otherwise the comparison model was replaced meanwhile.
                self._inspectors += inspectors

        self.is_loading = True
        self._submit_task(
            partial(_create_inspectors, models[len(self._inspectors) :]), store_inspectors
        )
        self.changed.emit()

    def _start_inspection(
        self, task: Callable[[], tuple[list[Inspection], DeletionCurve | None]]
    ) -> None:
        start_time = time.perf_counter()

        def run_task() -> tuple[list[Inspection], DeletionCurve | None] | None:
            try:
                result = task()
                end_time = time.perf_counter()
                delay = max(_MIN_DELAY_SECONDS, end_time - start_time)
                if not cancel_event.is_set():
                    self._next_inspection_time = end_time + delay
                return result
            except InspectionCancelledError:
                return None
            finally:
                self._is_inspecting = False

        def store_result(result: tuple[list[Inspection], DeletionCurve | None] | None) -> None:
            if result:
                self.inspections, self.deletion_curve = result

        for inspector in self._inspectors:
            inspector.cancel_event.clear()
        cancel_event = self._inspectors[0].cancel_event
        self._inspectors[0].channel = self._channel
        self._is_inspecting = True
        self._submit_task(run_task, store_result)

    def _start_clip_job(self, index: int) -> None:
        job = self._clip_jobs[index] = _ClipJob()
        worker = self._pipeline.source_worker
        data, options = self._data_directory, None
        if worker and not data:
            data, options = worker.name, worker.options
        models = self._models.copy()
        seed_models = self.seed_models
        preprocessing = self._pipeline.preprocessing
        channel = self._channel

        def report_progress(clip_count: int) -> None:
            if self._clip_jobs.get(index) is not job:
                raise KinegraphError("The result is no longer needed.")
            job.message = f"Reading the recordings… {clip_count} clips so far."

        def collect_clips() -> None:
            from recognition.inspection.mean_graphs import collect_graphs

            current_model = replace(models[0], preprocessing=preprocessing)  # Builds the network.
            try:
                job.clips = collect_graphs(
                    data,
                    *([models[index]] if index else [current_model, *seed_models]),
                    options=options,
                    channel=channel,
                    labeling_model=current_model,
                    progress=report_progress,
                )
            except KinegraphError as error:
                job.message = str(error)

        self._submit_task(collect_clips, lambda _: None)

    def _submit_task(
        self, task: Callable[[], ResultT], callback: Callable[[ResultT], None]
    ) -> None:
        generation = self._generation

        def defer_callback(result: ResultT) -> None:
            if generation == self._generation:
                self._pending_callbacks.append(partial(callback, result))

        self.tasks.submit_task(task, defer_callback)


def _create_inspectors(models: "Sequence[Model]") -> "list[Inspector]":
    from recognition.inspection.inspector import Inspector

    return list(map(Inspector, models))


def _load_models(paths: Sequence[Path]) -> "list[Model]":
    from recognition.model import load_model

    return list(map(load_model, paths))
