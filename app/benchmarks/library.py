"""Response times of the window's features, with a one-hour session in a large library."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, QTimer

from app.benchmarks.gui_driver import open_window, run_event_loop, wait_until
from app.benchmarks.harness import BenchmarkConfig, BenchmarkResult
from app.gui.main_window import MainWindow
from app.gui.state import Page
from capture.library.export import convert
from capture.skeleton.frame import Frame
from capture.skeleton.segment import Segment
from capture.source import Source
from capture.sources.demo import FPS, open_demo
from recognition.offline.dataset_export import export_dataset

_SESSION_COUNT = 1000
_SHORT_SECONDS = 12
_LONG_SECONDS = 3600
_TIMER_INTERVAL_MS = 5
_MAX_ZOOM_OUT_FACTOR = 1e-6

_Action = Callable[[], object]


class _LoopedDemo(Source):
    """The demo, repeated for `seconds`. Only the first half of that time is labeled."""

    def __init__(self, seconds: float) -> None:
        self._demo = open_demo()
        self._period = len(list(self._demo)) / FPS
        self._seconds = seconds
        labels = (
            replace(label, start=label.start + offset, end=label.end + offset)
            for offset in count(0.0, self._period)
            for label in self._demo.info.labels
        )
        labeled_seconds = max(_SHORT_SECONDS, seconds) / 2
        self.info = replace(
            self._demo.info,
            span=(0.0, seconds),
            labels=tuple(takewhile(lambda label: label.end < labeled_seconds, labels)),
        )

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        frames = (
            replace(frame, time=frame.time + offset)
            for offset in count(0.0, self._period)
            for frame in self._demo
            if frame.time + offset >= start
        )
        return takewhile(lambda frame: frame.time <= self._seconds, frames)


def run_benchmark(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Time each action until its result is painted, and the longest stall of the GUI thread."""
    directory = config.temporary_directory / "library"
    directory.mkdir()
    long_path = directory / "long.kgs"
    short_path = directory / "short 0.kgs"
    convert(_LoopedDemo(max(_SHORT_SECONDS, _LONG_SECONDS * config.size)), long_path)
    convert(_LoopedDemo(_SHORT_SECONDS), short_path)
    for index in range(1, config.scale_count(_SESSION_COUNT) - 1):
        shutil.copy(short_path, directory / f"short {index}.kgs")
    for path in directory.iterdir():
        os.utime(path, (0, 0))  # The library does not cache a file that has just been written.
    with open_window(config) as window:
        for name, action in _list_library_actions(window, short_path, long_path).items():
            yield from _measure_action(window, name, action)
        window.open_source(str(long_path))
        wait_until(window, lambda: window.history.readings)
        for name, action in _list_inspector_actions(window).items():
            yield from _measure_action(window, name, action)


def _list_library_actions(
    window: MainWindow, short_path: Path, long_path: Path
) -> dict[str, _Action]:
    page = window.workspace.library_page
    editor = page.editor
    show_page = window.state.page_index.set_value

    def add_label() -> None:
        segment = Segment(editor.viewer.time, editor.viewer.time + 1, "added")
        editor.timeline.segment_dragged.emit(None, segment)

    def find_similar() -> None:
        editor.timeline.segment_clicked.emit(editor.timeline.labels[0])
        editor.find_button.click()

    export = partial(export_dataset, [long_path], long_path.parent.with_name("export"), "csv")
    return {
        "show the library": partial(show_page, Page.LIBRARY),
        "show the Train page": partial(show_page, Page.TRAIN),
        "show the library again": partial(show_page, Page.LIBRARY),
        "search": partial(page.session_list.search_edit.setText, "short 1"),
        "open a short session": partial(page.session_list.select_session, short_path),
        "open the long session": partial(page.session_list.select_session, long_path),
        "seek": lambda: editor.viewer.seek_to(0.7 * editor.viewer.span[1]),
        "add a label": add_label,
        "undo": editor.undo_button.click,
        "find more, in all sessions": find_similar,
        "propose": editor.propose_button.click,
        "zoom out": partial(editor.timeline.zoom_by, _MAX_ZOOM_OUT_FACTOR),
        "accept all proposals": editor.proposal_bar.accept_all_button.click,
        "angles": editor.measurement.toggle_button.click,
        "relabel in all sessions": partial(page.controller.relabel_action, "wave", "greet"),
        "export as CSV": partial(window.workspace.tasks.submit_task, export, lambda _: None),
    }


def _list_inspector_actions(window: MainWindow) -> dict[str, _Action]:
    controller = window.inspector.controller

    def wait_for_inspection(action: _Action) -> None:
        previous = controller.inspections
        action()
        wait_until(
            window, lambda: controller.inspections and controller.inspections is not previous
        )

    def inspect_paused_frame() -> None:
        window.playback_controls.play_button.click()
        window.state.page_index.set_value(Page.INSPECT)

    def cut_edge() -> None:
        edge, _ = controller.inspections[0].ranked(1)[0]
        window.inspector.layers_view.right_clicked.emit(edge)

    actions: dict[str, _Action] = {
        "open the inspector": inspect_paused_frame,
        "seek in the inspector": lambda: window.playback_controls.seek_to(_SHORT_SECONDS / 2),
        "cut an edge": cut_edge,
    }
    return {name: partial(wait_for_inspection, action) for name, action in actions.items()}


def _measure_action(window: MainWindow, name: str, action: _Action) -> Iterator[BenchmarkResult]:
    timer = QTimer(interval=_TIMER_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
    tick_times = [time.perf_counter()]
    timer.timeout.connect(lambda: tick_times.append(time.perf_counter()))
    timer.start()
    action()
    wait_until(window, lambda: not window.workspace.tasks.pending_count)
    run_event_loop(0)
    window.repaint()
    timer.stop()
    tick_times.append(time.perf_counter())
    yield BenchmarkResult(name, "ms", 1000 * (tick_times[-1] - tick_times[0]))
    yield BenchmarkResult(f"{name}: longest stall", "ms", 1000 * float(np.diff(tick_times).max()))
