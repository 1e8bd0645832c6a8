"""Training time needed to match the accuracy of Su 2021 with its published recipe."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from app.benchmarks.harness import BenchmarkConfig, BenchmarkResult
from app.process import retain_freed_memory
from capture.datasets.directory import open_dataset
from capture.errors import KinegraphError
from recognition.devices import select_device
from recognition.model import Model
from recognition.networks.config import NetworkShape
from recognition.networks.registry import build_network
from recognition.preprocessing.normalization import MOTION
from recognition.preprocessing.pipeline import FrameFeatures
from recognition.preprocessing.windows import sample_indices
from recognition.training.config import TrainingSettings, get_recipe
from recognition.training.samples import read_samples
from recognition.training.train import train
from recognition.training.validation import compute_accuracy, predict_validation, split_validation

_CANDIDATE_EPOCH_COUNTS = (4, 6, 9, 13, 20, 30, 45, 70, 120)

# The published recipe.
_EPOCH_COUNT = 120
_BATCH_SIZE = 64
_MAX_ROTATION_RADIANS = 0.3
_LEARNING_RATE = 1e-3
_WEIGHT_DECAY = 1e-4
_DECAY_EPOCHS = (60, 90, 110)
_DECAY_FACTOR = 0.1
_LABEL_SMOOTHING = 0.1


class _EpochResult(NamedTuple):
    epoch: int
    elapsed_seconds: float
    accuracy: float


def run_benchmark(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Find the shortest complete run of the `clips` recipe that reaches the baseline's accuracy.

    Both hold out the same fifth of the training subjects, and both times include reading the data.
    """
    if not config.data_path:
        raise KinegraphError("The training part needs --data with labelled clips.")
    retain_freed_memory()
    device = select_device(config.options.device)
    settings = replace(get_recipe("clips"), join=False)
    read_clock = _select_clock(device)
    baseline_epochs = _train_baseline(config.data_path, config, settings, device)
    best = max(baseline_epochs, key=lambda result: result.accuracy)
    yield BenchmarkResult(
        "su, published recipe: best validation accuracy", "%", 100 * best.accuracy
    )
    yield BenchmarkResult(f"su: time to it, at epoch {best.epoch}", "s", best.elapsed_seconds)

    max_epochs = config.scale_count(_EPOCH_COUNT)
    for epochs in sorted({min(count, max_epochs) for count in _CANDIDATE_EPOCH_COUNTS}):
        start_time = read_clock()
        model = train(
            config.data_path,
            settings=replace(settings, epochs=epochs),
            options=config.options,
            device=device.type,
        )
        seconds = read_clock() - start_time
        accuracy = model.provenance.validation.accuracy or 0.0
        yield BenchmarkResult(f"live, --epochs {epochs}: validation accuracy", "%", 100 * accuracy)
        if accuracy >= best.accuracy:
            ratio = best.elapsed_seconds / seconds
            yield BenchmarkResult("live: time of that run", "s", seconds, ratio=ratio)
            return
        if seconds > best.elapsed_seconds:
            return


def _select_clock(device: torch.device) -> Callable[[], float]:
    """Return CPU time for one CPU thread, so that other processes do not count, or wall time."""
    is_single_threaded = device.type == "cpu" and torch.get_num_threads() == 1
    return time.process_time if is_single_threaded else time.perf_counter


def _train_baseline(
    data_path: Path, config: BenchmarkConfig, settings: TrainingSettings, device: torch.device
) -> Iterator[_EpochResult]:
    """Train `su` on all native joints, with each clip once per epoch. Validation is not timed."""
    read_clock = _select_clock(device)
    start_time = read_clock()
    rng = np.random.default_rng(settings.seed)
    torch.manual_seed(settings.seed)
    dataset = open_dataset(data_path, config.options)
    samples = read_samples([dataset], replace(settings, joints="native"))
    split = split_validation(samples, None, rng)
    if not split.validation_mask.any() or not all(sample.is_clip for sample in samples):
        raise KinegraphError("The training part needs several clips of one action each.")

    preprocessing = replace(settings.preprocessing, key_threshold=0)  # Keep every frame.
    shape = NetworkShape("su")
    clip_labels = [sample.track.clip_label for sample in samples]
    labels, class_indices = np.unique(clip_labels, return_inverse=True)
    clips = [sample.track.compute_features(preprocessing) for sample in samples]
    network = build_network(samples.layout, len(labels), shape).to(device)
    model = Model(network, tuple(labels.tolist()), samples.layout, preprocessing)
    optimizer = torch.optim.Adam(network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, _DECAY_EPOCHS, _DECAY_FACTOR)

    training_indices = np.flatnonzero(~split.validation_mask)
    batch_count = math.ceil(len(training_indices) / _BATCH_SIZE)
    elapsed_seconds = 0.0
    for epoch in range(1, config.scale_count(_EPOCH_COUNT) + 1):
        network.train()
        for batch in np.array_split(rng.permutation(training_indices), batch_count):
            examples = [_sample_window(clips[index], shape.window, rng) for index in batch]
            windows, ages = (torch.stack(part).to(device) for part in zip(*examples, strict=True))
            targets = torch.from_numpy(class_indices[batch]).to(device)
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(
                network(windows, ages).label, targets, label_smoothing=_LABEL_SMOOTHING
            )
            loss.backward()
            optimizer.step()
        scheduler.step()
        elapsed_seconds += read_clock() - start_time
        network.eval()
        accuracy = compute_accuracy(predict_validation(model, split))
        yield _EpochResult(epoch, elapsed_seconds, accuracy or 0.0)
        start_time = read_clock()


def _sample_window(
    clip: FrameFeatures, length: int, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Sample `length` jittered frames of `clip` and rotate them. Return features and ages."""
    last_row = len(clip.times) - 1
    jitter = rng.uniform(-0.5, 0.5, length)
    rows = sample_indices(np.array([0]), np.array([last_row]), length, jitter)[0].clip(0, last_row)
    angles = rng.uniform(-_MAX_ROTATION_RADIANS, _MAX_ROTATION_RADIANS, 3)
    rotation = Rotation.from_euler("xyz", angles).as_matrix()
    window = clip.features[rows]
    window[..., MOTION] = window[..., MOTION] @ np.kron(np.eye(2), rotation)
    return torch.from_numpy(window), torch.from_numpy(clip.times[-1] - clip.times[rows]).float()
