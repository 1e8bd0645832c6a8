"""The Kinect's frame rate in the window, while that exports, trains or runs plain Python.

Run it on Windows with a sensor, or on the fake DLL:
`xvfb-run scripts/wine -m tests.benchmarks.kinect`.
"""

import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QApplication

import kinegraph
from app.benchmarks.gui_driver import open_window, repeat_in_background, run_event_loop, wait_until
from app.benchmarks.harness import BenchmarkConfig
from app.runtime.child_process import run_in_child_process
from app.runtime.messages import WorkerOperation
from app.runtime.training_process import TrainingProcess
from capture.sources.demo import open_demo
from recognition.offline.dataset_export import export_dataset
from recognition.training.job import TrainingJob

DURATION_SECONDS = 8
COPY_COUNT = 20


def print_frame_rates(window, name):
    """Print the rates at which the sensor's frames arrive and are painted."""
    frames = window.pipeline.recent_frames
    paints = []
    connection = window.display.frame_changed.connect(lambda: paints.append(None))
    frames.clear()
    start_time = time.perf_counter()
    run_event_loop(DURATION_SECONDS)
    seconds = time.perf_counter() - start_time
    window.display.disconnect(connection)
    arrival_count = sum(not scheduled.frame.error_message for scheduled in frames.copy())
    arrived, painted = (count / seconds for count in (arrival_count, len(paints)))
    print(f"{name:12}{arrived:5.1f} fps arrive, {painted:5.1f} are painted", flush=True)


def export_sessions(path):
    """Export copies of `path` as the Library page does."""
    directory = kinegraph.Library(path.parent).create_unique_path("", "export")
    paths = [shutil.copy(path, path.with_stem(f"copy {index}")) for index in range(COPY_COUNT)]
    run_in_child_process(
        partial(export_dataset, paths, directory, "csv"), WorkerOperation.EXPORTING
    )


def run_benchmark(directory):
    path = directory / "take.kgs"
    kinegraph.convert(open_demo(), path)
    with open_window(BenchmarkConfig(directory, kinegraph.SourceOptions())) as window:
        window.open_source("kinect")
        wait_until(window, lambda: window.history.readings)
        print_frame_rates(window, "idle")
        export = partial(export_sessions, path)
        for name, task in (("Python loop", lambda: sum(range(1000))), ("export", export)):
            with repeat_in_background(window, task):
                print_frame_rates(window, name)
        job = TrainingJob((path,), directory / "model.safetensors", epochs=9999, join=False)
        training = TrainingProcess(job)
        try:
            wait_until(window, lambda: list(training.poll_messages()))
            print_frame_rates(window, "training")
        finally:
            training.cancel()


if __name__ == "__main__":
    QApplication.setDesktopSettingsAware(False)  # Wine 8 lacks the API that Qt reads them from.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        run_benchmark(Path(name))
