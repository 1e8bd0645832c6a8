"""Mean time per frame of a streaming update, from a frame to its events, on one thread."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch

from app.benchmarks.harness import BenchmarkConfig, BenchmarkResult, compare_timings, time_calls
from app.benchmarks.synthetic import SyntheticSource
from capture.skeleton.frame import Frame
from capture.skeleton.layouts import KINECT_V2
from recognition.model import load_model
from recognition.networks.base import Network
from recognition.networks.config import NetworkShape
from recognition.networks.registry import build_network
from recognition.preprocessing.normalization import CHANNEL_COUNT
from recognition.streaming.recognizer import Recognizer

_ROUND_COUNT = 15
_CALLS_PER_ROUND = 20
_BASELINE_CLASS_COUNT = 60
_SOURCE_SECONDS = 30
_MIN_SOURCE_SECONDS = 2
_MIN_GROUP_FRAME_COUNT = 60


def run_benchmark(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Compare updates with `sgn` on 25 joints, run eagerly on one preprocessed window."""
    model = load_model(config.model_path)
    recognizer = Recognizer(model, device=config.options.device)
    device = torch.device(recognizer.device)
    sgn = build_network(KINECT_V2, _BASELINE_CLASS_COUNT, NetworkShape("sgn")).to(device).eval()
    sgn_task = _create_eager_task(sgn, len(KINECT_V2), device)
    model_task = _create_eager_task(model.copy_to_device(device).network, len(model.layout), device)

    seconds = max(_MIN_SOURCE_SECONDS, _SOURCE_SECONDS * config.size)
    single_frames = list(SyntheticSource(1, seconds))
    group_frames = list(SyntheticSource(6, seconds))
    group_frames = group_frames[: _MIN_GROUP_FRAME_COUNT + len(group_frames) // 3]
    call_count = config.scale_count(_CALLS_PER_ROUND)
    timers = {
        "sgn, eager, one window": partial(_time_mean_call, sgn_task, call_count),
        "this network, eager, one window": partial(_time_mean_call, model_task, call_count),
        "live update, one person": partial(_time_mean_update, recognizer, single_frames),
        "live update, six people": partial(_time_mean_update, recognizer, group_frames),
    }
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield from compare_timings(timers, config.scale_count(_ROUND_COUNT))
    finally:
        torch.set_num_threads(thread_count)


def time_updates(recognizer: Recognizer, frames: Sequence[Frame]) -> list[float]:
    """Return the seconds of each update in which nobody is at rest.

    The other updates are excluded because they skip the head and are therefore cheaper.
    """
    recognizer.finish()
    durations = []
    for frame in frames:
        start_time = time.perf_counter()
        update = recognizer.update(frame)
        if all(reading.state != "still" for reading in update.readings):
            durations.append(time.perf_counter() - start_time)
    return durations


def _time_mean_call(task: Callable[[], object], call_count: int) -> list[float]:
    return [statistics.fmean(time_calls(task, call_count))]


def _time_mean_update(recognizer: Recognizer, frames: Sequence[Frame]) -> list[float]:
    """Return the mean time per frame. A median would be that of a frame that is not evaluated."""
    return [statistics.fmean(time_updates(recognizer, frames))]


def _create_eager_task(
    network: Network, joint_count: int, device: torch.device
) -> Callable[[], object]:
    """Create a function that runs `network` on one random window, transfers included."""
    window = torch.rand(1, network.shape.window, joint_count, CHANNEL_COUNT)
    ages = torch.linspace(2, 0, network.shape.window)[None]
    return torch.inference_mode()(lambda: network(window.to(device), ages.to(device)).label.cpu())
