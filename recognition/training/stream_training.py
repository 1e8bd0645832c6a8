"""Training and fine-tuning of networks that detect actions in the windows of a stream."""

import logging
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from capture.errors import KinegraphError
from recognition.model import Model
from recognition.training.class_map import BACKGROUND, EXCLUDED, ActionAttributes
from recognition.training.config import TrainingSettings
from recognition.training.distributed import DistributedContext
from recognition.training.hard_negatives import HardNegatives
from recognition.training.loop import FitResult, compute_learning_rates, run_training_loop
from recognition.training.operating_point import OperatingPointFit, fit_operating_point
from recognition.training.progress import Progress, ValidationPrediction
from recognition.training.samples import Sample, SampleStore, count_labels
from recognition.training.synthesis import synthesize_streams
from recognition.training.timeline import Timeline
from recognition.training.trainer import Trainer
from recognition.training.validation import (
    DataSplit,
    predict_validation,
    split_repetitions,
    split_validation,
)
from recognition.training.window_sampler import WindowSampler

logger = logging.getLogger(__name__)

_WINDOWS_PER_SEGMENT = 2
_EPOCHS_PER_STAGING = 2.5  # A short run does not benefit from more copies.
_MAX_STAGED_FRAMES = 8_000_000  # A large dataset is varied enough, and needs fewer copies.
_MAX_SAMPLES_IN_MEMORY = 2048
_MAX_WINDOWS_IN_MEMORY = 8192
_HARD_NEGATIVES_KEY = "hard_negatives"


def fit_model(
    samples: SampleStore,
    settings: TrainingSettings,
    attributes: ActionAttributes,
    device: torch.device,
    progress: Callable[[Progress], None] | None = None,
    base: Model | None = None,
    checkpoint: Path | None = None,
) -> FitResult:
    """Train a model. On the CPU, the same samples and settings give the same weights.

    Args:
        samples: The training split, including the samples to validate on.
        settings: The training settings.
        attributes: The augmentations that apply to each action.
        device: The device to train on.
        progress: Called after each epoch, in the primary process only.
        base: A model whose weights initialize the network.
        checkpoint: A file to resume from if it exists, and to save the state in.

    Returns:
        The model, on the CPU and without provenance, and a summary of the run.
    """
    label_counts = count_labels(samples)
    del label_counts[EXCLUDED]
    labels = tuple(sorted(set(label_counts) - {BACKGROUND}))
    if not labels:
        raise KinegraphError("There is no labeled action to train on.")
    procedural = {key: value for key, value in attributes.procedural.items() if key in labels}
    attributes = replace(attributes, procedural=procedural)
    rng = np.random.default_rng(settings.seed)
    split = split_validation(samples, settings.validation, rng)
    if not split.validation_mask.any() and settings.validation is None:
        split = split_repetitions(samples)
    streams = _stage_samples(split, settings, attributes, rng)
    timeline = Timeline(streams, labels, settings.preprocessing, attributes)
    sampler = WindowSampler(timeline, settings.whole)
    window_count = _count_epoch_windows(split.samples, label_counts.total())
    create_trainer = partial(
        _StreamTrainer, split, sampler, window_count, labels, settings, attributes, device
    )
    return run_training_loop(create_trainer, split, settings, device, progress, base, checkpoint)


class _StreamTrainer:
    """An `EpochTrainer` that draws about `window_count` windows from `sampler` in each epoch."""

    def __init__(
        self,
        split: DataSplit,
        sampler: WindowSampler,
        window_count: float,
        labels: tuple[str, ...],
        settings: TrainingSettings,
        attributes: ActionAttributes,
        device: torch.device,
    ) -> None:
        context = DistributedContext.from_environment()
        self._split = split
        self._sampler = sampler
        self._settings = settings
        self._global_batch_size = settings.batch * context.world_size
        step_count = max(settings.min_steps, round(window_count / self._global_batch_size))
        logger.debug("Training on %s: %d epochs of %d steps", device, settings.epochs, step_count)
        rates = compute_learning_rates(settings.epochs * step_count, settings.learning_rate)
        self._learning_rates = rates.reshape(settings.epochs, step_count)
        features = sampler.timeline.features
        self._hard_negatives = HardNegatives(len(features))
        feature_checksum = zlib.crc32(features.data)
        self.run_id = f"{settings} {labels} {context.world_size} {feature_checksum}"
        layout = split.samples.layout
        self._trainer = Trainer(
            layout, labels, features, settings, device, context, attributes.airborne
        )
        self.model = Model(
            self._trainer.network,
            labels,
            layout,
            settings.preprocessing,
            settings.initial_threshold,
            mutual_labels=tuple(label for label in labels if label in (settings.together or ())),
            brief_labels=tuple(
                label for label in labels if attributes.ongoing and label not in attributes.ongoing
            ),
            exercises={
                label: parts for label, parts in attributes.repetitions.items() if label in labels
            },
        )

    def train_epoch(self, epoch: int, include_validation: bool) -> float:
        """See `EpochTrainer`."""
        settings = self._settings
        coarse = epoch <= settings.coarse * settings.epochs
        # Each epoch has its own generator, so that a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([settings.seed, epoch])
        epoch_rates = self._learning_rates[epoch - 1]
        chunk_count = math.ceil(len(epoch_rates) * self._global_batch_size / _MAX_WINDOWS_IN_MEMORY)
        loss = 0.0
        for rates in np.array_split(epoch_rates, min(len(epoch_rates), chunk_count)):
            window_count = len(rates) * self._global_batch_size
            hard_rows = self._hard_negatives.draw_rows(int(settings.mined * window_count), rng)
            windows = self._sampler.draw_windows(
                window_count, settings.shape.window, include_validation, rng, hard_rows
            )
            chunk_loss, false_scores = self._trainer.run_steps(windows, rates.tolist(), coarse)
            self._hard_negatives.record_scores(windows.rows[:, -1], false_scores)
            loss += chunk_loss * len(rates) / len(epoch_rates)
        return loss

    def predict_validation(self) -> tuple[ValidationPrediction, ...]:
        """See `EpochTrainer`."""
        return predict_validation(self.model, self._split)

    def fit_operating_point(self) -> OperatingPointFit | None:
        """Fit the threshold, unless the model is for cut clips or reads pairs of people."""
        detects_events = self._settings.whole < 1 and self.model.layout.person_count == 1
        if not detects_events or not self._split.validation_mask.any():
            return None
        with torch.random.fork_rng([]):
            return fit_operating_point(self.model, self._split, self._settings)

    def get_state(self) -> dict[str, torch.Tensor]:
        """See `EpochTrainer`."""
        scores = torch.from_numpy(self._hard_negatives.scores)
        return self._trainer.optimizer.get_state() | {_HARD_NEGATIVES_KEY: scores}

    def load_state(self, state: dict[str, torch.Tensor]) -> None:
        """See `EpochTrainer`."""
        self._trainer.optimizer.load_state(state)
        self._hard_negatives.scores = state[_HARD_NEGATIVES_KEY].numpy()


def _stage_samples(
    split: DataSplit,
    settings: TrainingSettings,
    attributes: ActionAttributes,
    rng: np.random.Generator,
) -> Iterator[tuple[Sample, bool]]:
    """Yield (stream, is_validation) for up to `settings.stagings` copies of the samples."""
    copy_count = min(
        settings.stagings,
        math.ceil(settings.epochs / _EPOCHS_PER_STAGING),
        max(1, _MAX_STAGED_FRAMES // split.samples.frame_count),
    )
    for _ in range(copy_count):
        for is_validation in (False, True):
            indices = np.flatnonzero(split.validation_mask == is_validation)
            group_count = math.ceil(len(indices) / _MAX_SAMPLES_IN_MEMORY)
            for offset in range(group_count):
                group = [split.samples[index] for index in indices[offset::group_count]]
                for stream in synthesize_streams(group, settings.augmentation, attributes, rng):
                    yield stream, is_validation


def _count_epoch_windows(samples: SampleStore, segment_count: int) -> float:
    """Return two windows per segment, or one per second of continuous recordings if more."""
    continuous_seconds = sum(np.ptp(sample.track.times) for sample in samples if not sample.is_clip)
    return float(max(_WINDOWS_PER_SEGMENT * segment_count, continuous_seconds))
