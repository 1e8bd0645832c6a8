"""Measures seeks in the editor's viewer: `python -m tests.benchmarks.seeking VIDEO [SECONDS]`.

Seeks go to random times in the first SECONDS of the video, which is all of it by default.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QApplication

from app.gui.session_viewer import SessionViewer
from app.gui.tasks import TaskRunner
from capture.formats.session import VideoLink
from capture.formats.session_writer import SessionWriter
from capture.video.preview import VideoPreview
from capture.video.reader import VideoReader
from kinegraph import Recorder, SourceInfo
from tests import synthetic_person

FPS = 30
SEEK_COUNT = 15


def create_linked_session(path, video_path):
    """Write a session of the video's duration, without estimating poses, and return that."""
    duration = VideoReader(video_path, None, print).last_time
    frame = synthetic_person.create_standing_frame(0, 1)
    with Recorder(path, SourceInfo("seeking", "", frame.layout)) as recorder:
        for index in range(int(duration * FPS)):
            recorder.add(replace(frame, time=index / FPS))
    with SessionWriter(path) as writer:
        writer.set_video_link(VideoLink(str(video_path), video_path.stat().st_size))
    return duration


def measure_seeks(description, viewer, seconds):
    durations = []
    for target_time in np.random.default_rng(0).uniform(0, seconds, SEEK_COUNT):
        start_time = time.process_time()
        viewer.seek_to(target_time)
        viewer.grab()
        durations.append(1000 * (time.process_time() - start_time))
    print(f"{description}: median {np.median(durations):.0f} ms, maximum {max(durations):.0f} ms")


def run_benchmark(video, seconds=None):
    application = QApplication([])
    viewer = SessionViewer(TaskRunner(application), "")
    viewer.resize(900, 400)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "seeking.kgs")
        duration = create_linked_session(path, Path(video).absolute())
        seconds = float(seconds or duration)
        viewer.open_session(path)
        measure_seeks("CPU time of the original image", viewer, seconds)
        unfinished = viewer.preview = VideoPreview(Path(video), None)
        unfinished.build_preview(lambda: unfinished.end_time >= 0)
        measure_seeks("CPU time beyond the preview", viewer, seconds)
        preview = viewer.preview = VideoPreview(Path(video), None)
        start_time = time.process_time()
        preview.build_preview(lambda: preview.end_time > seconds)
        print(
            f"preview of {seconds:.0f} s: {time.process_time() - start_time:.1f} s of CPU time, "
            f"{preview.byte_count / 2**20:.1f} MiB"
        )
        measure_seeks("CPU time with the preview", viewer, seconds)
        viewer.open_session(None)


if __name__ == "__main__":
    run_benchmark(*sys.argv[1:])
