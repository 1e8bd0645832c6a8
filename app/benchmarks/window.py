"""Frame rate and display latency of the window with six people, by layout and by load."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QPaintEvent

from app.benchmarks.gui_driver import open_window, repeat_in_background, run_event_loop, wait_until
from app.benchmarks.harness import BenchmarkConfig, BenchmarkResult, summarize_durations
from app.benchmarks.synthetic import SyntheticSource
from app.gui.live.viewport import Viewport
from app.gui.main_window import MainWindow
from app.gui.state import Page
from app.rendering.scene import StageLayout
from app.runtime.training_process import TrainingProcess
from capture.library.export import convert
from capture.sources.demo import open_demo
from capture.sources.factory import open_source
from recognition.training.job import TrainingJob

_MIN_SOURCE_SECONDS = 10
_SOURCE_SECONDS = 200
_WARMUP_SECONDS = 10
_MAX_WARMUP_SECONDS = 1.0
_MEASUREMENT_SECONDS = 20
_MIN_MEASUREMENT_SECONDS = 0.5
_MIN_RESULT_COUNT = 2
_TRAINING_EPOCHS = 9999  # Training must outlast the measurement.


class _PaintRecorder(QObject):
    """An event filter that records when the viewport first paints each frame and each result.

    Attributes:
        frame_paint_times: Paint time by the frame's run id and due time.
        result_paint_times: Paint time by the arrival time of the result's frame.
    """

    def __init__(self, window: MainWindow, viewport: Viewport) -> None:
        super().__init__()
        self.frame_paint_times: dict[tuple[int, float], float] = {}
        self.result_paint_times: dict[float, float] = {}
        self._window = window
        self._viewport = viewport

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        display_frame = self._viewport.scene.display_frame
        arrival_time = self._window.history.arrival_time
        if not (isinstance(event, QPaintEvent) and display_frame):
            return False
        self._viewport.paintEvent(event)
        paint_time = time.perf_counter()
        scheduled = display_frame.scheduled
        self.frame_paint_times.setdefault((scheduled.run_id, scheduled.due_time), paint_time)
        self.result_paint_times.setdefault(arrival_time, paint_time)
        return True


def run_benchmark(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Measure each layout and an export, then add the inspector, recording and training in turn.

    Latencies exclude the filter delay.
    """
    source_path = config.temporary_directory / "six.kgs"
    training_path = config.temporary_directory / "labelled.kgs"
    convert(SyntheticSource(6, _MIN_SOURCE_SECONDS + _SOURCE_SECONDS * config.size), source_path)
    convert(open_demo(), training_path)
    job = TrainingJob(
        data_paths=(training_path,),
        output_path=config.temporary_directory / "model.safetensors",
        epochs=_TRAINING_EPOCHS,
        join=False,
        device=config.options.device,
    )
    with open_window(config) as window:
        window.open_source(str(source_path))
        wait_until(window, lambda: window.history.readings)
        yield from measure_layouts(window, config)
        with repeat_in_background(window, partial(_export_session, training_path)):
            yield from _measure_painting(window, "stage, while exporting", config)
        window.state.page_index.set_value(Page.INSPECT)
        yield from _measure_painting(window, "the inspector, while torch loads", config, 0)
        wait_until(window, lambda: window.inspector.controller.inspections)
        yield from _measure_painting(window, "the inspector", config)
        window.workspace.recording_controller.start_recording(None)
        yield from _measure_painting(window, "and recording", config)
        training = TrainingProcess(job)
        try:
            wait_until(window, lambda: list(training.poll_messages()))
            yield from _measure_painting(window, "and training", config)
        finally:
            training.cancel()


def measure_layouts(window: MainWindow, config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Measure every layout in the window and in full screen. Both settings are then reset."""
    for is_full_screen in (False, True):
        window.presentation.set_full_screen(is_full_screen)
        for layout in StageLayout:
            window.state.stage_layout.set_value(str(layout))
            name = f"{layout.replace('_', ' ')}, {'full screen' if is_full_screen else 'window'}"
            yield from _measure_painting(window, name, config)
    window.presentation.set_full_screen(False)
    window.state.stage_layout.set_value(str(StageLayout.STAGE))


def _export_session(path: Path) -> None:
    with open_source(path) as source:
        convert(source, path.with_suffix(".csv"), overwrite=True)


def _measure_painting(
    window: MainWindow,
    name: str,
    config: BenchmarkConfig,
    max_warmup_seconds: float = _MAX_WARMUP_SECONDS,
) -> Iterator[BenchmarkResult]:
    run_event_loop(min(max_warmup_seconds, _WARMUP_SECONDS * config.size))
    full_screen_window = window.presentation.window
    viewport = full_screen_window if full_screen_window.isVisible() else window.viewport
    recorder = _PaintRecorder(window, viewport)
    viewport.installEventFilter(recorder)
    start_cpu_seconds = time.process_time()
    run_event_loop(max(_MIN_MEASUREMENT_SECONDS, _MEASUREMENT_SECONDS * config.size))
    wait_until(window, lambda: len(recorder.result_paint_times) > _MIN_RESULT_COUNT)
    cpu_seconds = time.process_time() - start_cpu_seconds
    viewport.removeEventFilter(recorder)

    # A loop holds its last frame for half a second on purpose, so that interval is no stall.
    is_same_run = np.diff([run_id for run_id, _ in recorder.frame_paint_times]) == 0
    intervals = np.diff(list(recorder.frame_paint_times.values()))[is_same_run]
    yield BenchmarkResult(f"{name}: frames painted", "fps", 1 / intervals.mean())
    yield BenchmarkResult(f"{name}: longest stall", "ms", 1000 * intervals.max())
    cpu_ms = 1000 * cpu_seconds / len(recorder.frame_paint_times)
    yield BenchmarkResult(f"{name}: CPU time per frame, all threads", "ms", cpu_ms)
    latencies = [
        paint_time - arrival_time
        for arrival_time, paint_time in recorder.result_paint_times.items()
    ]
    # The first result may have been painted before the measurement started.
    yield summarize_durations(f"{name}: arrival to result painted", latencies[1:])
