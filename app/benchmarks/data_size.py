"""Peak memory and time of training as a function of the dataset size."""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.benchmarks.harness import BenchmarkConfig, BenchmarkResult, measure_process
from app.benchmarks.synthetic import SyntheticSource

_CLIP_COUNTS = (10_000, 100_000)
_CLIP_FRAME_COUNT = 20
_FRAME_STRIDE = 2
_ACTION_COUNT = 10
_SUBJECT_COUNT = 40
_SOURCE_SECONDS = 30
_ROW_OFFSET_PER_ACTION = 80
_START_JITTER_ROWS = 10


def run_benchmark(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Train a narrow network for one epoch on generated clips, in a child process."""
    for clip_count in map(config.scale_count, _CLIP_COUNTS):
        stats = measure_process(sys.executable, "-m", __name__, clip_count)
        name = f"training on {clip_count:,} clips"
        yield BenchmarkResult(f"{name}: peak memory", "MiB", stats.peak_memory_mib)
        yield BenchmarkResult(f"{name}: time", "s", stats.seconds)


def _train_on_generated_clips(clip_count: int) -> None:
    # Only the child process needs torch.
    import torch

    from capture.skeleton.layouts import COMMON
    from capture.skeleton.segment import Segment
    from recognition.networks.config import NetworkShape
    from recognition.tracks import read_tracks
    from recognition.training.class_map import ActionAttributes
    from recognition.training.config import TrainingSettings
    from recognition.training.samples import Sample, SampleStore
    from recognition.training.stream_training import fit_model

    (track,) = read_tracks(SyntheticSource(1, _SOURCE_SECONDS), COMMON)
    rng = np.random.default_rng(0)

    def create_sample(index: int) -> Sample:
        action = index % _ACTION_COUNT
        first_row = _ROW_OFFSET_PER_ACTION * action + rng.integers(_START_JITTER_ROWS)
        end_row = first_row + _FRAME_STRIDE * _CLIP_FRAME_COUNT
        clip = track.select_frames(slice(first_row, end_row, _FRAME_STRIDE))
        label = Segment(clip.times.item(0), clip.times.item(-1), str(action))
        subject = str(index // _ACTION_COUNT % _SUBJECT_COUNT)
        return Sample(replace(clip, labels=(label,)), "generated", subject, is_clip=True)

    shape = NetworkShape(window=4, embedding=4, graph_layers=(8,), attention=4, frame=8, head=8)
    settings = TrainingSettings(epochs=1, batch=256, stagings=1, shape=shape)
    samples = SampleStore(map(create_sample, range(clip_count)))
    fit_model(samples, settings, ActionAttributes(), torch.device("cpu"))


if __name__ == "__main__":
    _train_on_generated_clips(int(sys.argv[1]))
