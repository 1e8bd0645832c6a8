"""Memory, thread count and open file count of the window over a long run."""

import gc
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from app.benchmarks.gui_driver import open_window, run_event_loop, wait_until
from app.benchmarks.harness import BenchmarkConfig, BenchmarkResult, measure_memory_mib
from app.benchmarks.synthetic import SyntheticSource
from app.gui.main_window import MainWindow
from app.gui.state import Page
from app.runtime.recognition_worker import RecognitionWorker
from capture.library.export import convert
from capture.sources.demo import FPS
from capture.sources.replay import ScheduledFrame

_SECONDS_PER_HOUR = 3600
_RECORDING_HOURS = 8
_VISIT_SECONDS = 40.0
_SWITCH_COUNT = 200
_REPLAY_SPEED = 1000
_SAMPLE_FRACTIONS = (1 / 8, 1 / 2, 1)
_TIME_TOLERANCE_SECONDS = 0.2
_MAX_QUEUED_FRAMES = 8
_QUEUE_POLL_SECONDS = 0.002
_CLEANUP_DELAY_SECONDS = 0.2


def run_benchmark(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Replay a long recording at the maximum rate, then switch sources and models repeatedly."""
    seconds = _SECONDS_PER_HOUR * _RECORDING_HOURS * config.size
    long_path = config.temporary_directory / "day.kgs"
    short_path = config.temporary_directory / "short.csv"
    convert(SyntheticSource(1, seconds, _VISIT_SECONDS), long_path)
    convert(SyntheticSource(6, seconds=20, visit_seconds=5), short_path)
    with open_window(config) as window:
        _add_backpressure(window.pipeline.recognition_worker)
        yield from _measure_long_replay(window, long_path, seconds)
        switch_count = 2 * config.scale_count(_SWITCH_COUNT / 2)
        source_names = ["demo", str(short_path), str(long_path)]
        yield from _measure_switching(window, source_names, switch_count)


def has_switched(window: MainWindow, previous_worker: object, previous_model: object) -> bool:
    """Return whether the source worker and the model were replaced and a result has arrived."""
    return (
        window.pipeline.source_worker is not previous_worker
        and window.loaded_model is not previous_model
        and bool(window.history.readings)
    )


def _add_backpressure(worker: RecognitionWorker) -> None:
    """Block the source while the queue of `worker` is long, so that no frame is skipped."""
    enqueue_frame = worker.enqueue_frame

    def enqueue_when_ready(scheduled: ScheduledFrame) -> None:
        while worker.queued_frame_count > _MAX_QUEUED_FRAMES:
            time.sleep(_QUEUE_POLL_SECONDS)
        enqueue_frame(replace(scheduled, due_time=time.perf_counter()))  # Old frames are skipped.

    worker.enqueue_frame = enqueue_when_ready  # type: ignore[method-assign]


def _measure_long_replay(
    window: MainWindow, path: Path, seconds: float
) -> Iterator[BenchmarkResult]:
    window.playback_controls.loop_button.setChecked(False)
    window.open_source(str(path))
    wait_until(window, lambda: window.history.readings)
    assert window.pipeline.source_worker
    window.pipeline.source_worker.replay.set_speed(_REPLAY_SPEED)
    start_cpu_seconds = time.process_time()
    for fraction in _SAMPLE_FRACTIONS:
        wait_until(window, partial(_has_reached_time, window, fraction * seconds))
        yield from _measure_resources(f"after {fraction * seconds / _SECONDS_PER_HOUR:.2g} h")
    cpu_seconds = time.process_time() - start_cpu_seconds
    yield BenchmarkResult("CPU time per hour", "s", cpu_seconds * _SECONDS_PER_HOUR / seconds)
    skipped_count = window.pipeline.recognition_worker.skipped_frame_count
    yield BenchmarkResult("frames skipped", "%", 100 * skipped_count / (FPS * seconds))


def _measure_switching(
    window: MainWindow, source_names: Sequence[str], switch_count: int
) -> Iterator[BenchmarkResult]:
    for switch_number in range(1, switch_count + 1):
        previous_worker = window.pipeline.source_worker
        previous_model = window.loaded_model
        window.open_source(source_names[switch_number % len(source_names)])
        window.load_model("shipped-kinect" if switch_number % 2 else "")
        window.state.page_index.set_value(Page.INSPECT if switch_number % 4 == 1 else Page.LIVE)
        wait_until(window, partial(has_switched, window, previous_worker, previous_model))
        if switch_number in (switch_count // 10, switch_count // 2, switch_count):
            yield from _measure_resources(f"after {switch_number} switches")


def _has_reached_time(window: MainWindow, seconds: float) -> bool:
    samples = window.history.motion_samples
    return bool(samples) and samples[-1].time >= seconds - _TIME_TOLERANCE_SECONDS


def _measure_resources(name: str) -> Iterator[BenchmarkResult]:
    run_event_loop(_CLEANUP_DELAY_SECONDS)
    gc.collect()
    process = psutil.Process()
    file_count = process.num_handles() if psutil.WINDOWS else process.num_fds()  # type: ignore[attr-defined]
    yield BenchmarkResult(f"{name}: memory", "MiB", measure_memory_mib(process))
    yield BenchmarkResult(f"{name}: threads", "", process.num_threads())
    yield BenchmarkResult(f"{name}: open files", "", file_count)
